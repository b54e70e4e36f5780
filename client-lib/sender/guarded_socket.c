#include "client-lib/sender/guarded_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire/sockets.h"

/* Any higher would make the kernel grow the program's descriptor table for little gain. */
#define HIGHEST_NUMBER 1024
/* Room for a few whole batches. The system's own maximum applies. */
#define SEND_BUFFER_BYTES (2 << 20)

static bool is_ours(const struct guest_socket *guest, int fd)
{
	struct stat status;
	return guest->open && fstat(fd, &status) == 0 && status.st_ino == guest->inode &&
	       status.st_dev == guest->device;
}

static int duplicate_high(int fd)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur > HIGHEST_NUMBER)
		limit.rlim_cur = HIGHEST_NUMBER;
	int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur / 8 * 7);
	/* Never a standard stream's number, to which the program may still write. */
	return high >= 0 ? high : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_socket(struct guest_socket *guest)
{
	int low = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct stat status;
	if (low < 0 || fstat(low, &status) < 0)
		return -errno;
	if (!S_ISSOCK(status.st_mode))
		return -EBADF;

	*guest = (struct guest_socket){
		.open = true,
		.fd = duplicate_high(low),
		.device = status.st_dev,
		.inode = status.st_ino,
	};
	int rc = guest->fd < 0 ? -errno : 0;
	if (is_ours(guest, low))
		close(low);
	return rc == 0 && !is_ours(guest, guest->fd) ? -EBADF : rc;
}

static int connect_socket(const struct guest_socket *guest, const char *dir)
{
	struct sockaddr_un address;
	int dir_fd;
	int rc = sockets_address(dir, SOCKETS_INGEST, &address, &dir_fd);
	if (rc == 0 && connect(guest->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		rc = -errno;
	if (dir_fd >= 0 && (fcntl(dir_fd, F_GETFL) & O_PATH))
		close(dir_fd);
	return rc;
}

int guest_socket_connect(struct guest_socket *guest, const char *dir)
{
	/* With no daemon, no descriptor is ever opened. */
	char path[PATH_MAX];
	if ((size_t)snprintf(path, sizeof(path), "%s/%s", dir, SOCKETS_INGEST) >= sizeof(path))
		return -ENAMETOOLONG;
	if (faccessat(AT_FDCWD, path, F_OK, 0) < 0)
		return -errno;

	int rc = open_socket(guest);
	if (rc == 0)
		rc = connect_socket(guest, dir);
	if (rc < 0) {
		guest_socket_close(guest);
		return rc;
	}
	setsockopt(guest->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
	return 0;
}

static ssize_t outcome(ssize_t moved)
{
	if (moved < 0)
		return errno == EINTR ? -EAGAIN : -errno;
	return moved ? moved : -ECONNRESET;
}

ssize_t guest_socket_send(const struct guest_socket *guest, struct iovec *vectors, size_t count)
{
	struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
	if (!is_ours(guest, guest->fd))
		return -EBADF;
	return outcome(sendmsg(guest->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
}

ssize_t guest_socket_receive(const struct guest_socket *guest, void *space, size_t bytes)
{
	if (!is_ours(guest, guest->fd))
		return -EBADF;
	return outcome(recv(guest->fd, space, bytes, MSG_DONTWAIT));
}

void guest_socket_wait(const struct guest_socket *guest, bool writing, int timeout_ms)
{
	struct pollfd waiting = {
		.fd = guest->open ? guest->fd : -1,
		.events = writing ? POLLIN | POLLOUT : POLLIN,
	};
	poll(&waiting, 1, timeout_ms);
}

void guest_socket_close(struct guest_socket *guest)
{
	if (is_ours(guest, guest->fd))
		close(guest->fd);
	guest->open = false;
}
