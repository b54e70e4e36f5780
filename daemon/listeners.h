/*
 * The two listening sockets, which are made here or passed by systemd. Only the loop's thread may
 * call these functions.
 */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "proto/util/failure.h"

enum socket_role {
	SOCKET_INGEST,
	SOCKET_CONTROL,
	SOCKET_ROLE_COUNT
};

/* Handles a new connection. It owns the descriptor, which does not block. */
typedef void connection_handler(void *context, enum socket_role role, int fd);

struct listener {
	struct listeners *owner;
	bool open;
	bool inherited;
	bool polled;
	int fd;
	uv_poll_t poll;
};

/* This holds the ingest and control sockets. In a struct of zeros, both are closed. */
struct listeners {
	const char *dir;
	struct listener sockets[SOCKET_ROLE_COUNT];
	connection_handler *handle;
	void *context;
	uv_timer_t accept_retry;
};

/*
 * Takes the sockets that systemd passed, and borrows `dir`. It makes no socket yet, but returns
 * -EBUSY if another daemon listens there.
 */
int listeners_claim(struct listeners *listeners, const char *dir, struct failure *failure);
/*
 * Makes the sockets that systemd did not pass, and calls `handle` for each connection from now on.
 * The ingest socket is made only `with_ingest`.
 */
int listeners_start(struct listeners *listeners, uv_loop_t *loop, bool with_ingest,
		    connection_handler *handle, void *context, struct failure *failure);
/*
 * Closes the sockets. It first removes those that it made, and accepts the sources that wait on
 * them.
 */
void listeners_close(struct listeners *listeners);
