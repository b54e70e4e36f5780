/*
 * Serves the connections of ingest.sock. Only the loop's thread may call, except for ingest_order.
 */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/store/write/writer.h"

struct ingest;

/* Returns a new server that borrows its three arguments, or NULL if there is no memory. */
struct ingest *ingest_new(uv_loop_t *loop, struct loop_queue *loop_queue, struct writer *writer);
/* Serves a new connection, or refuses it with a reason. It owns the descriptor in either case. */
void ingest_accept(struct ingest *ingest, int fd, const struct peer *peer);

/* Makes each connection store what has arrived, and then close. `ingest` may be NULL. */
void ingest_stop(struct ingest *ingest);
/* Returns whether any connection is still open. `ingest` may be NULL. */
bool ingest_is_busy(const struct ingest *ingest);
/* Frees the server once the loop has ended. `ingest` may be NULL. */
void ingest_free(struct ingest *ingest);

struct order_results {
	size_t count;
	Kprof__OrderResult **results;
};

/*
 * Sends the order to the chosen programs and waits, for a few seconds at most, until what they send
 * in answer is stored. Any thread but the loop's may call this, and `chosen` runs on the loop's.
 * The caller releases *results, even after a failure. Returns 0 or -ENOMEM.
 */
int ingest_order(struct ingest *ingest, const Kprof__Order *order, source_chooser *chosen,
		 const void *context, struct order_results *results);
void order_results_release(struct order_results *results);
