/*
 * A thread's wait for its client, which the loop's thread may cancel. Exactly one of the two wins
 * if the wait ends just as it is cancelled.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "proto/util/clock.h"

#define CLIENT_WAIT_CANCELLED UINT64_MAX

struct client_wait {
	/* This is the steady time at which the wait began, or 0 while there is none. */
	_Atomic uint64_t since_ns;
};

static inline void client_wait_begin(struct client_wait *wait)
{
	wait->since_ns = clock_steady_ns();
}

/* Returns false if the wait has been cancelled. */
static inline bool client_wait_end(struct client_wait *wait)
{
	return atomic_exchange(&wait->since_ns, 0) != CLIENT_WAIT_CANCELLED;
}

static inline uint64_t client_wait_since_ns(struct client_wait *wait)
{
	return wait->since_ns;
}

/* Cancels the wait that began at `since_ns`. Returns false if that one has ended. */
static inline bool client_wait_cancel(struct client_wait *wait, uint64_t since_ns)
{
	return atomic_compare_exchange_strong(&wait->since_ns, &since_ns, CLIENT_WAIT_CANCELLED);
}
