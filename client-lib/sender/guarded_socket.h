/*
 * A socket inside a program that may close any descriptor and open another under its number. The
 * socket moves to a high number, which is reused last, and each call first checks that the number
 * still means this socket. If not, the call fails with -EBADF and leaves the number alone.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* A zeroed struct is a closed socket. Only guarded_socket_wait ever blocks. */
struct guarded_socket {
	bool open;
	int fd;
	dev_t device;
	ino_t inode;
};

/* Connects to the ingest socket in that folder. */
int guarded_socket_connect(struct guarded_socket *guarded, const char *dir);
/*
 * Sending and receiving return the number of bytes moved, or a negative errno. That is -EAGAIN if
 * the socket is not ready, and -ECONNRESET at the end of the stream.
 */
ssize_t guarded_socket_send(const struct guarded_socket *guarded, struct iovec *vectors,
			    size_t count);
/* *passed_fd is a descriptor that came with the bytes, which the caller closes, or else -1. */
ssize_t guarded_socket_receive(const struct guarded_socket *guarded, void *space, size_t bytes,
			       int *passed_fd);
/*
 * Waits until there is something to read, or room to write if `writing`. On a closed socket it just
 * sleeps.
 */
void guarded_socket_wait(const struct guarded_socket *guarded, bool writing, int timeout_ms);
void guarded_socket_close(struct guarded_socket *guarded);
