/*
 * A socket inside a program that may close any descriptor and open another under its number. The
 * socket moves to a high number, which is reused last, and each call first checks that the number
 * still means this socket. If not, the call fails with -EBADF and leaves the number alone.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* All zeros is a closed one. No call blocks, except for the wait. */
struct guarded_socket {
	bool open;
	int fd;
	dev_t device;
	ino_t inode;
};

/* Connects to the ingest socket in that folder. */
int guarded_socket_connect(struct guarded_socket *guarded, const char *dir);
/* Bytes moved, or a negative errno: -EAGAIN, or -ECONNRESET at the end of the stream. */
ssize_t guarded_socket_send(const struct guarded_socket *guarded, struct iovec *vectors,
			    size_t count);
ssize_t guarded_socket_receive(const struct guarded_socket *guarded, void *space, size_t bytes);
/* Until there is something to read, or room to write if `writing`. A closed one just sleeps. */
void guarded_socket_wait(const struct guarded_socket *guarded, bool writing, int timeout_ms);
void guarded_socket_close(struct guarded_socket *guarded);
