/* Counts the writer thread's CPU time for steps. The two calls may be nested. */
#pragma once

#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* Returns the mark for steps_stop_clock: the thread's time so far on all else. */
static inline uint64_t steps_start_clock(const struct store *store)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - store->steps_cpu_ns;
}

static inline void steps_stop_clock(struct store *store, uint64_t mark_ns)
{
	store->steps_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - mark_ns;
}
