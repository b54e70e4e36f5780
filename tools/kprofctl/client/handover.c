/* Asks Linux how much of a request is still in the socket, and who is listening. */
#include "tools/kprofctl/client/handover.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "proto/util/clock.h"
#include "proto/wire/frame.h"

bool handover_is_unread(int fd)
{
	int bytes = 0;
	return ioctl(fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

/* No event says that the socket has been emptied, so this looks at it ever less often. */
static int wait_until_read(int fd, int timeout_ms)
{
	uint64_t deadline_ns = clock_steady_ns() + (uint64_t)timeout_ms * MILLISECOND_NS;
	struct pollfd answered = {.fd = fd, .events = POLLIN};
	for (int pause_ms = 1; handover_is_unread(fd); pause_ms += pause_ms < 50) {
		if (clock_steady_ns() >= deadline_ns)
			return -EHOSTDOWN;
		if (poll(&answered, 1, pause_ms) > 0)
			break;
	}
	return 0;
}

static bool changes_something(const Kprof__Request *request)
{
	return request->command_case == KPROF__REQUEST__COMMAND_CLEAR ||
	       request->command_case == KPROF__REQUEST__COMMAND_ORDER ||
	       request->command_case == KPROF__REQUEST__COMMAND_POLICY ||
	       request->command_case == KPROF__REQUEST__COMMAND_UPKEEP;
}

int handover_send(int fd, const Kprof__Request *request, int timeout_ms)
{
	struct buffer frame = {0};
	int rc = frame_append(&frame, &request->base);
	size_t first_bytes = timeout_ms >= 0 && changes_something(request) ? FRAME_HEADER_BYTES : 0;
	if (rc == 0 && first_bytes)
		rc = frame_send_bytes(fd, frame.data, first_bytes, timeout_ms)
			     ?: wait_until_read(fd, timeout_ms);
	if (rc == 0)
		rc = frame_send_bytes(fd, frame.data + first_bytes, frame.length - first_bytes,
				      timeout_ms);
	buffer_release(&frame);
	return rc == -ETIMEDOUT ? -EHOSTDOWN : rc;
}

const char *handover_advice(int fd)
{
	/* These are the credentials of the process that began to listen. */
	struct ucred listener = {0};
	socklen_t bytes = sizeof(listener);
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &bytes);
	if (listener.pid == 1)
		return "systemd holds its socket, but kprofd is still starting or cannot start, "
		       "most likely for a mistake in its configuration. See 'kprofd --check' and "
		       "'journalctl -u kprofd'";
	return "kprofd is stopped, stuck or still starting. See its log, and 'kprofd --check' for "
	       "a mistake in its configuration";
}
