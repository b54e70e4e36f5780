/*
 * Ranges of the C API that nobody wants are only counted, with no call, on top of the thread's
 * stack. frames.c gives them places when the stack is next needed.
 */
#pragma once

#include <pthread.h>

#include "client-lib/process/switches.h"

#define SEAT_BITS 8

/*
 * Where a thread finds its count without a call, unless another thread has that seat. Thread-local
 * storage that is as fast can make the library fail to load, or the next one.
 */
struct seat {
	_Alignas(64) atomic_uintptr_t holder;
	size_t count;
	/* How many there may be. */
	size_t most;
};

extern __attribute__((visibility("hidden"))) struct seat skipping_seats[1 << SEAT_BITS];
/* For the host's tracer and NVTX's: one more than the level that a profiler wants, or 0. */
extern __attribute__((visibility("hidden"))) atomic_uint_fast64_t skipping_profiled_below[2];

static inline uintptr_t seat_thread(void)
{
#if __GNUC__ >= 11
	return (uintptr_t)__builtin_thread_pointer();
#else
	return (uintptr_t)pthread_self();
#endif
}

static inline struct seat *seat_own(void)
{
	/* Stacks lie whole pages or megabytes apart. A multiplication would be felt here. */
	uintptr_t thread = seat_thread();
	uintptr_t offset =
		(thread >> 6 ^ thread >> 14) & (sizeof(skipping_seats) - sizeof(struct seat));
	return (struct seat *)((char *)skipping_seats + offset);
}

static inline bool seat_is_own(const struct seat *seat)
{
	return atomic_load_explicit(&seat->holder, memory_order_relaxed) == seat_thread();
}

static inline bool skipping_is_due(uint32_t level)
{
	return runtime_skips_ranges(level) &&
	       level >= atomic_load_explicit(&skipping_profiled_below[0], memory_order_relaxed);
}

/* These two return false if they did nothing. */
static inline bool skipping_begin(uint32_t level)
{
	struct seat *seat = seat_own();
	if (__builtin_expect(!skipping_is_due(level) || !seat_is_own(seat) ||
				     seat->count >= seat->most,
			     false))
		return false;
	seat->count++;
	return true;
}

static inline bool skipping_end(void)
{
	struct seat *seat = seat_own();
	if (__builtin_expect(!seat_is_own(seat) || !seat->count, false))
		return false;
	seat->count--;
	return true;
}
