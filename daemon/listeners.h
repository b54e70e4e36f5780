/* The two listening sockets, made here or handed over by systemd. The loop's thread only. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "proto/util/failure.h"

enum socket_role {
	SOCKET_INGEST,
	SOCKET_CONTROL,
	SOCKET_ROLE_COUNT
};

/* Takes over the descriptor, which does not block. */
typedef void connection_handler(void *context, enum socket_role role, int fd);

struct listener {
	struct listeners *owner;
	bool open;
	bool inherited;
	bool polled;
	int fd;
	uv_poll_t poll;
};

/* All zeros is a closed pair. */
struct listeners {
	const char *dir;
	struct listener sockets[SOCKET_ROLE_COUNT];
	connection_handler *handle;
	void *context;
	uv_timer_t respite;
};

/* Borrows dir. Makes nothing yet, but fails if another daemon is there. */
int listeners_claim(struct listeners *listeners, const char *dir, struct failure *failure);
int listeners_start(struct listeners *listeners, uv_loop_t *loop, bool with_ingest,
		    connection_handler *handle, void *context, struct failure *failure);
/* Takes the connections that are waiting, and removes the sockets that it made. */
void listeners_close(struct listeners *listeners);
