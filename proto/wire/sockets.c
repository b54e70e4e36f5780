/* Builds the addresses of the daemon's sockets, and connects to them. */
#include "proto/wire/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

const char *sockets_dir(void)
{
	const char *dir = secure_getenv("KPROF_DIR");
	return dir && *dir ? dir : SOCKETS_DEFAULT_DIR;
}

int sockets_address(const char *dir, const char *name, struct sockaddr_un *address, int *dir_fd)
{
	const size_t room = sizeof(address->sun_path);
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	*dir_fd = -1;
	if ((size_t)snprintf(address->sun_path, room, "%s/%s", dir, name) < room)
		return 0;

	*dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (*dir_fd < 0)
		return -errno;
	snprintf(address->sun_path, room, "/proc/self/fd/%d/%s", *dir_fd, name);
	return 0;
}

static int connect_to(const struct sockaddr_un *address, int flags)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
		return fd;
	int rc = -errno;
	close(fd);
	return rc;
}

int sockets_connect(const char *dir, const char *name, int flags)
{
	struct sockaddr_un address;
	int dir_fd;
	int rc = sockets_address(dir, name, &address, &dir_fd);
	if (rc == 0)
		rc = connect_to(&address, flags);
	if (dir_fd >= 0)
		close(dir_fd);
	return rc;
}
