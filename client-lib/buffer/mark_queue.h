/* The times of the calls of kprof_step() that one source has not sent yet. */
#pragma once

#include "client-lib/sender/sender.h"

/* A zeroed struct is an empty queue. Its fields need the lock. */
struct mark_queue {
	/* This ring is allocated for the first mark. */
	uint64_t *times_ns;
	size_t added;
	size_t sent;
};

/* Adds a mark, and returns whether there was room for it. Needs the lock. */
bool mark_queue_add(struct mark_queue *queue, uint64_t time_ns);
/*
 * Gives the sender as many marks as it has room for. Only the sender thread may call it, without
 * the lock.
 */
int mark_queue_send(struct mark_queue *queue, struct sender *sender);
/* Frees the ring. Needs the lock. */
void mark_queue_clear(struct mark_queue *queue);
