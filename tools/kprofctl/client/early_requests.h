/*
 * Holds the requests that a command has sent before it needs their answers. The daemon works on
 * each in a thread of its own, so they overlap, while the command itself stays sequential.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/wire/frame.h"

struct early_request {
	/* These bytes tell a later request that asks for the same. */
	struct buffer key;
	/* The answer comes on this connection. It is -1 once `frames` has all that came. */
	int fd;
	struct frame_reader frames;
};

/* A zeroed one is empty. */
struct early_requests {
	struct early_request *items;
	size_t count;
	size_t capacity;
};

/* Returns the request with this key, or NULL. It is valid until the next is sent. */
struct early_request *early_requests_find(const struct early_requests *requests,
					  const struct buffer *key);
/*
 * Sends a request to the daemon in `dir`. If several are under way, it first waits for one of them.
 * A failure only means that the request is not found later, and is then sent as usual.
 */
void early_requests_send(struct early_requests *requests, const struct buffer *key, const char *dir,
			 const Kprof__Request *request);
/*
 * Receives the rest of the answer. Returns false if the request should be sent again as usual: if
 * the answer was cut off, or the daemon was too busy or too old for it.
 */
bool early_request_complete(struct early_request *request);
/* Returns whether the daemon may still be working on some request, or holding its answer. */
bool early_requests_are_under_way(const struct early_requests *requests);
/* Receives the rest of all answers, and puts them aside. */
void early_requests_await_all(struct early_requests *requests);
/* Returns whether a refusal may be for what other requests take of the daemon or of ClickHouse. */
bool refusal_is_for_room(const Kprof__Error *error);
/* The daemon abandons those that it is still working on. */
void early_requests_release(struct early_requests *requests);
