/*
 * Serves the connections of ingest.sock. Only the loop's thread may call, except for ingest_order
 * and ingest_enforce_policy.
 */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/policy/keeper.h"
#include "daemon/store/write/writer.h"

struct ingest;

/* Returns a new server that borrows its three arguments, or NULL if there is no memory. */
struct ingest *ingest_new(uv_loop_t *loop, struct loop_queue *loop_queue, struct writer *writer);
/* Holds the programs to that keeper's policy from now on. The keeper is borrowed. */
void ingest_follow_policy(struct ingest *ingest, struct policy_keeper *policy);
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
	/* So many programs that a new policy allows had started untraced, and stay so. */
	size_t still_untraced;
};

/*
 * Sends the order to the chosen programs and waits, for a few seconds at most, until what they send
 * in answer is stored. Any thread but the loop's may call this, and `chosen` runs on the loop's.
 * The caller releases *results, even after a failure. Returns 0 or -ENOMEM.
 */
int ingest_order(struct ingest *ingest, const Kprof__Order *order, source_chooser *chosen,
		 const void *context, struct order_results *results);
/* Tells the programs for which the policy now says otherwise, and waits as ingest_order does. */
int ingest_enforce_policy(struct ingest *ingest, struct order_results *results);
void order_results_release(struct order_results *results);
