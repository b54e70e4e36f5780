/* The connections of ingest.sock. The loop's thread only, except for ingest_order. */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/store/write/writer.h"

struct ingest;

/* Borrows all three. NULL: out of memory. */
struct ingest *ingest_new(uv_loop_t *loop, struct loop_queue *loop_queue, struct writer *writer);
/* Takes over the descriptor. */
void ingest_accept(struct ingest *ingest, int fd, const struct peer *peer);

/* These three take NULL. After ingest_stop, connections store what has arrived and close. */
void ingest_stop(struct ingest *ingest);
bool ingest_is_busy(const struct ingest *ingest);
/* Call once the loop has ended. */
void ingest_free(struct ingest *ingest);

struct order_results {
	size_t count;
	Kprof__OrderResult **results;
};

/*
 * Gives the order to the chosen programs and waits, for a few seconds at most, until what they send
 * in answer is stored. For any thread but the loop's; `chosen` is called on that one. The caller
 * releases *results, also after a failure.
 */
int ingest_order(struct ingest *ingest, const Kprof__Order *order, source_chooser *chosen,
		 const void *context, struct order_results *results);
void order_results_release(struct order_results *results);
