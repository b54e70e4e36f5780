/* Takes the connections that wait on the control socket, and sends each an error. */
#include "daemon/failed_start.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/peer.h"
#include "daemon/base/supervisor.h"
#include "daemon/query/answer/replies.h"
#include "proto/wire/sockets.h"

static bool is_control_socket(int fd)
{
	struct sockaddr_un address = {0};
	socklen_t bytes = sizeof(address) - 1;
	return supervisor_passed_listener(fd) &&
	       getsockname(fd, (struct sockaddr *)&address, &bytes) == 0 &&
	       strcmp(basename(address.sun_path), SOCKETS_CONTROL) == 0;
}

/* The cause may quote the configuration, which other users may not be allowed to read. */
static void tell(int fd, const struct failure *cause)
{
	struct peer peer;
	struct failure told = {0};
	if (peer_identify(fd, PEER_NO_GROUP, &peer) == 0 && peer.admin)
		failure_set(&told, -EHOSTDOWN, "kprofd cannot start: %s", cause->message);
	else
		failure_set(&told, -EHOSTDOWN,
			    "kprofd cannot start, most likely for a mistake in its configuration: "
			    "ask the operator to run 'kprofd --check' and 'journalctl -u kprofd'");
	replies_send_error(fd, &told, 0);
}

static void tell_waiting(int listener, const struct failure *cause)
{
	struct pollfd waiting = {.fd = listener, .events = POLLIN};
	for (int i = 0; i < SOMAXCONN && poll(&waiting, 1, 0) > 0; i++) {
		int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0)
			return;
		tell(fd, cause);
		close(fd);
	}
}

void failed_start_tell_clients(const struct failure *cause)
{
	if (supervisor_set_up(&(struct failure){0}) < 0)
		return;
	int count = supervisor_take_sockets();
	for (int fd = SUPERVISOR_FIRST_SOCKET; fd < SUPERVISOR_FIRST_SOCKET + count; fd++)
		if (is_control_socket(fd))
			tell_waiting(fd, cause);
}
