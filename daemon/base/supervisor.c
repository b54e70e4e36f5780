/* Loads libsystemd if systemd started the daemon, and passes calls on to it. */
#include "daemon/base/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "proto/util/dynamic/loader.h"

#define SONAME "libsystemd.so.0"

LAZY_LIBRARY_NOTE(SONAME);
_Static_assert(SUPERVISOR_FIRST_SOCKET == SD_LISTEN_FDS_START, "as systemd passes them");

static __typeof__(sd_notify) *notify;
static __typeof__(sd_watchdog_enabled) *watchdog_enabled;
static __typeof__(sd_listen_fds) *listen_fds;
static __typeof__(sd_is_socket) *is_socket;

static const struct lazy_function functions[] = {
	{"sd_notify", (void *)&notify},
	{"sd_watchdog_enabled", (void *)&watchdog_enabled},
	{"sd_listen_fds", (void *)&listen_fds},
	{"sd_is_socket", (void *)&is_socket},
	{0},
};
static struct lazy_library library = {.soname = SONAME, .functions = functions};

int supervisor_set_up(struct failure *failure)
{
	const char *problem =
		getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS") ? lazy_load(&library) : NULL;
	return problem ? failure_set(failure, -ELIBACC, "a service needs libsystemd: %s", problem)
		       : 0;
}

void supervisor_notify(const char *state)
{
	if (library.loaded)
		notify(0, state);
}

uint64_t supervisor_watchdog_us(void)
{
	uint64_t interval_us;
	return library.loaded && watchdog_enabled(0, &interval_us) > 0 ? interval_us : 0;
}

int supervisor_take_sockets(void)
{
	static int count;
	if (library.loaded && count <= 0)
		count = listen_fds(1);
	return count;
}

bool supervisor_passed_listener(int fd)
{
	return library.loaded && is_socket(fd, AF_UNIX, SOCK_STREAM, 1) > 0;
}
