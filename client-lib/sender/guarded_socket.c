/* Recognises its socket by device and inode before each use of the descriptor. */
#include "client-lib/sender/guarded_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire/sockets.h"

/* Any higher would make the kernel grow the program's descriptor table for little gain. */
#define HIGHEST_NUMBER 1024
/* This is room for a few whole batches. The system's own maximum applies. */
#define SEND_BUFFER_BYTES (2 << 20)

static bool is_ours(const struct guarded_socket *guarded, int fd)
{
	struct stat status;
	return guarded->open && fstat(fd, &status) == 0 && status.st_ino == guarded->inode &&
	       status.st_dev == guarded->device;
}

static int duplicate_high(int fd)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur > HIGHEST_NUMBER)
		limit.rlim_cur = HIGHEST_NUMBER;
	int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur / 8 * 7);
	/* It never keeps a standard stream's number, to which the program may still write. */
	return high >= 0 ? high : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_socket(struct guarded_socket *guarded)
{
	int low = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct stat status;
	if (low < 0 || fstat(low, &status) < 0)
		return -errno;
	if (!S_ISSOCK(status.st_mode))
		return -EBADF;

	*guarded = (struct guarded_socket){
		.open = true,
		.fd = duplicate_high(low),
		.device = status.st_dev,
		.inode = status.st_ino,
	};
	int rc = guarded->fd < 0 ? -errno : 0;
	if (is_ours(guarded, low))
		close(low);
	return rc == 0 && !is_ours(guarded, guarded->fd) ? -EBADF : rc;
}

static int connect_socket(const struct guarded_socket *guarded, const char *dir)
{
	struct sockaddr_un address;
	int dir_fd;
	int rc = sockets_address(dir, SOCKETS_INGEST, &address, &dir_fd);
	if (rc == 0 && connect(guarded->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		rc = -errno;
	if (dir_fd >= 0 && (fcntl(dir_fd, F_GETFL) & O_PATH))
		close(dir_fd);
	return rc;
}

int guarded_socket_connect(struct guarded_socket *guarded, const char *dir)
{
	/* With no daemon, no descriptor is ever opened. */
	char path[PATH_MAX];
	if ((size_t)snprintf(path, sizeof(path), "%s/%s", dir, SOCKETS_INGEST) >= sizeof(path))
		return -ENAMETOOLONG;
	if (faccessat(AT_FDCWD, path, F_OK, 0) < 0)
		return -errno;

	int rc = open_socket(guarded);
	if (rc == 0)
		rc = connect_socket(guarded, dir);
	if (rc < 0) {
		guarded_socket_close(guarded);
		return rc;
	}
	setsockopt(guarded->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
	return 0;
}

static ssize_t outcome(ssize_t moved)
{
	if (moved < 0)
		return errno == EINTR ? -EAGAIN : -errno;
	return moved ? moved : -ECONNRESET;
}

ssize_t guarded_socket_send(const struct guarded_socket *guarded, struct iovec *vectors,
			    size_t count)
{
	struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
	if (!is_ours(guarded, guarded->fd))
		return -EBADF;
	return outcome(sendmsg(guarded->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
}

ssize_t guarded_socket_receive(const struct guarded_socket *guarded, void *space, size_t bytes,
			       int *passed_fd)
{
	*passed_fd = -1;
	if (!is_ours(guarded, guarded->fd))
		return -EBADF;
	/* There is room for exactly one descriptor. The kernel closes any others. */
	_Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int))];
	struct msghdr message = {.msg_iov = &(struct iovec){space, bytes},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	ssize_t got = outcome(recvmsg(guarded->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
	const struct cmsghdr *header = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == sizeof(control))
		memcpy(passed_fd, CMSG_DATA(header), sizeof(int));
	return got;
}

void guarded_socket_wait(const struct guarded_socket *guarded, bool writing, int timeout_ms)
{
	struct pollfd waiting = {
		.fd = guarded->open ? guarded->fd : -1,
		.events = writing ? POLLIN | POLLOUT : POLLIN,
	};
	poll(&waiting, 1, timeout_ms);
}

void guarded_socket_close(struct guarded_socket *guarded)
{
	if (is_ours(guarded, guarded->fd))
		close(guarded->fd);
	guarded->open = false;
}
