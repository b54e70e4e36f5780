/* Makes or inherits the daemon's two sockets, and accepts connections on them. */
#include "daemon/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop_queue.h"
#include "daemon/base/supervisor.h"
#include "proto/wire/sockets.h"

#define ACCEPTS_PER_TURN 64
#define ACCEPT_RETRY_MS 100
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 20000

static const char *const socket_names[SOCKET_ROLE_COUNT] = {SOCKETS_INGEST, SOCKETS_CONTROL};

struct path {
	char text[PATH_MAX + sizeof(SOCKETS_INGEST) + 1];
};

static struct path path_of(const struct listeners *listeners, const char *name)
{
	struct path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", listeners->dir, name);
	return path;
}

static bool listens_at(int fd, const char *path)
{
	struct sockaddr_un address = {0};
	socklen_t bytes = sizeof(address) - 1;
	struct stat bound, wanted;
	return supervisor_passed_listener(fd) &&
	       getsockname(fd, (struct sockaddr *)&address, &bytes) == 0 &&
	       stat(address.sun_path, &bound) == 0 && stat(path, &wanted) == 0 &&
	       bound.st_dev == wanted.st_dev && bound.st_ino == wanted.st_ino;
}

static int inherit(struct listeners *listeners, int fd, struct failure *failure)
{
	for (int role = 0; role < SOCKET_ROLE_COUNT; role++) {
		if (listens_at(fd, path_of(listeners, socket_names[role]).text)) {
			listeners->sockets[role] =
				(struct listener){.open = true, .inherited = true, .fd = fd};
			return 0;
		}
	}
	return failure_set(failure, -EINVAL,
			   "systemd passed a socket that is neither %s nor %s in %s: "
			   "make dir agree with kprofd.socket",
			   SOCKETS_INGEST, SOCKETS_CONTROL, listeners->dir);
}

static int check_unused(const struct listeners *listeners, enum socket_role role,
			struct failure *failure)
{
	struct path path = path_of(listeners, socket_names[role]);
	struct stat status;
	if (lstat(path.text, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return failure_set(failure, -EEXIST, "%s is in the way, and is not a socket",
				   path.text);
	int fd = sockets_connect(listeners->dir, socket_names[role], SOCK_NONBLOCK);
	if (fd < 0 && fd != -EAGAIN)
		return 0;
	if (fd >= 0)
		close(fd);
	return failure_set(
		failure, -EBUSY,
		"another kprofd is listening in %s: stop it, or give this one another --dir",
		listeners->dir);
}

int listeners_claim(struct listeners *listeners, const char *dir, struct failure *failure)
{
	listeners->dir = dir;
	int count = supervisor_take_sockets();
	for (int i = 0; i < count; i++)
		inherit(listeners, SUPERVISOR_FIRST_SOCKET + i, failure);
	for (int role = 0; role < SOCKET_ROLE_COUNT; role++)
		if (!listeners->sockets[role].open)
			check_unused(listeners, role, failure);
	return failure->code;
}

/* Anyone may connect, whatever the umask says. */
static int make_folder(const char *path, struct failure *failure)
{
	if (mkdir(path, 0755) == 0 ? chmod(path, 0755) == 0 : errno == EEXIST)
		return 0;
	return failure_set(failure, -errno, "cannot make %s: %m; name another folder with --dir",
			   path);
}

static int bind_socket(struct listeners *listeners, enum socket_role role, struct failure *failure)
{
	struct path path = path_of(listeners, socket_names[role]);
	if (check_unused(listeners, role, failure) < 0)
		return failure->code;
	unlink(path.text);

	struct sockaddr_un address;
	int dir_fd = -1;
	int rc = sockets_address(listeners->dir, socket_names[role], &address, &dir_fd);
	int fd = rc < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (rc == 0 && (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
			chmod(path.text, 0666) < 0 || listen(fd, SOMAXCONN) < 0))
		rc = -errno;
	if (dir_fd >= 0)
		close(dir_fd);
	if (rc == 0) {
		listeners->sockets[role] = (struct listener){.open = true, .fd = fd};
		return 0;
	}
	if (fd >= 0)
		close(fd);
	errno = -rc;
	return failure_set(failure, rc, "cannot listen at %s: %m", path.text);
}

/*
 * The lock keeps apart two daemons that start at once. Any user can hold it, so the wait for it is
 * short.
 */
static int lock_folder(const char *dir)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (int tries = 0; fd >= 0 && tries < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0 &&
			    errno == EWOULDBLOCK;
	     tries++)
		usleep(LOCK_PAUSE_US);
	return fd;
}

static int bind_missing(struct listeners *listeners, bool with_ingest, struct failure *failure)
{
	if (make_folder(listeners->dir, failure) < 0)
		return failure->code;
	int lock = lock_folder(listeners->dir);
	if (with_ingest && !listeners->sockets[SOCKET_INGEST].open &&
	    make_folder(path_of(listeners, SOCKETS_INGEST_DIR).text, failure) == 0)
		bind_socket(listeners, SOCKET_INGEST, failure);
	if (!failure->code && !listeners->sockets[SOCKET_CONTROL].open)
		bind_socket(listeners, SOCKET_CONTROL, failure);
	if (lock >= 0)
		close(lock);
	return failure->code;
}

/* Accepts up to `most` waiting connections. Returns 0, or the error that stopped it. */
static int accept_some(struct listener *listener, int most)
{
	struct listeners *listeners = listener->owner;
	for (int i = 0; i < most; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd >= 0)
			listeners->handle(listeners->context,
					  (enum socket_role)(listener - listeners->sockets), fd);
		else if (errno != ECONNABORTED && errno != EINTR)
			return errno == EAGAIN ? 0 : -errno;
	}
	return 0;
}

static void poll_all(uv_timer_t *accept_retry);

static void on_readable(uv_poll_t *poll, int status, int events)
{
	(void)status;
	(void)events;
	struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
	int rc = accept_some(listener, ACCEPTS_PER_TURN);
	if (rc == 0)
		return;
	/* Descriptors or memory have run out. Clients wait in the backlog until the next try. */
	log_client("cannot take a connection just now: %s", uv_strerror(rc));
	uv_poll_stop(poll);
	uv_timer_start(&listener->owner->accept_retry, poll_all, ACCEPT_RETRY_MS, 0);
}

static void poll_all(uv_timer_t *accept_retry)
{
	struct listeners *listeners = CONTAINER_OF(accept_retry, struct listeners, accept_retry);
	for (int role = 0; role < SOCKET_ROLE_COUNT; role++)
		if (listeners->sockets[role].polled)
			uv_poll_start(&listeners->sockets[role].poll, UV_READABLE, on_readable);
}

int listeners_start(struct listeners *listeners, uv_loop_t *loop, bool with_ingest,
		    connection_handler *handle, void *context, struct failure *failure)
{
	listeners->handle = handle;
	listeners->context = context;
	uv_timer_init(loop, &listeners->accept_retry);
	int rc = bind_missing(listeners, with_ingest, failure);
	for (int role = 0; rc == 0 && role < SOCKET_ROLE_COUNT; role++) {
		struct listener *listener = &listeners->sockets[role];
		listener->owner = listeners;
		rc = listener->open ? uv_poll_init(loop, &listener->poll, listener->fd) : 0;
		listener->polled = listener->open && rc == 0;
	}
	poll_all(&listeners->accept_retry);
	return failure_from_code(failure, rc);
}

void listeners_close(struct listeners *listeners)
{
	for (int role = 0; role < SOCKET_ROLE_COUNT; role++) {
		struct listener *listener = &listeners->sockets[role];
		if (listener->open && !listener->inherited)
			unlink(path_of(listeners, socket_names[role]).text);
		/* systemd keeps its sockets' backlogs for the next daemon. */
		if (listener->polled && !listener->inherited && role == SOCKET_INGEST)
			accept_some(listener, SOMAXCONN);
		if (listener->polled)
			uv_close((uv_handle_t *)&listener->poll, NULL);
		if (listener->open)
			close(listener->fd);
		listener->open = listener->polled = false;
	}
}
