/*
 * The wall clock's lead over the steady clock. The library times its own records on the steady
 * clock and adds this offset to their starts, so setting the system's clock changes no duration.
 * The offset is constant between such steps, since NTP slews both clocks alike. It wraps around if
 * the wall clock is behind. Any thread may call these functions.
 */
#pragma once

#include <stdatomic.h>

#include "proto/util/clock.h"

/* A step of the wall clock is noticed at most this much later. */
#define WALL_OFFSET_MAX_AGE_NS MILLISECOND_NS

struct wall_offset {
	_Alignas(64) atomic_uint_fast64_t offset_ns;
	/* The steady time at which the offset was last found right. */
	atomic_uint_fast64_t checked_ns;
};

extern __attribute__((visibility("hidden"))) struct wall_offset wall_offset_cache;

/* Compares the two clocks now, and returns the offset. */
uint64_t wall_offset_refresh(void);

/*
 * Returns the offset, given a fresh reading of the steady clock. It seldom reads a clock itself,
 * since that would make a range take three quarters longer.
 */
static inline uint64_t wall_offset_ns(uint64_t steady_ns)
{
	if (__builtin_expect(steady_ns - wall_offset_cache.checked_ns > WALL_OFFSET_MAX_AGE_NS, 0))
		return wall_offset_refresh();
	return wall_offset_cache.offset_ns;
}

/* Returns the wall time at which a range would start now. */
static inline uint64_t wall_offset_now_ns(void)
{
	uint64_t steady_ns = clock_steady_ns();
	return steady_ns + wall_offset_ns(steady_ns);
}
