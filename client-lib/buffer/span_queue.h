/* The profiler object's spans whose ends one source has not sent yet. */
#pragma once

#include "client-lib/sender/sender.h"

/* A zeroed struct is an empty queue. */
struct span_queue {
	/* They are listed oldest first, and need the lock. */
	struct span *spans;
};

/*
 * Adds an open span. If there is no room, the daemon never hears of it, which is better than a span
 * with no end. Needs the lock.
 */
void span_queue_open(struct span_queue *queue, uint32_t number, uint64_t from_ns);
/* Ends the newest span, if that is open. Needs the lock. */
void span_queue_close(struct span_queue *queue, uint64_t to_ns);
/*
 * Gives the sender the starts and ends that it lacks. After a failure, the next call goes on where
 * this one stopped. Only the sender thread may call it, without the lock.
 */
int span_queue_send(struct span_queue *queue, struct sender *sender);
/* Frees all the spans. Needs the lock. */
void span_queue_clear(struct span_queue *queue);
