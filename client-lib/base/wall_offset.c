/* Finds the offset between the wall clock and the steady clock. */
#include "client-lib/base/wall_offset.h"

/* An offset that is this close is kept, so that noise cannot move a child out of its parent. */
#define TOLERANCE_NS MICROSECOND_NS
#define MAX_ATTEMPTS 3

struct wall_offset wall_offset_cache;

/* The coarse clocks stand still between the kernel's ticks, so their difference is exact. */
static uint64_t measure_offset_ns(void)
{
	for (int attempt = 1;; attempt++) {
		uint64_t tick_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
		uint64_t offset_ns = clock_read_ns(CLOCK_REALTIME_COARSE) - tick_ns;
		if (clock_read_ns(CLOCK_MONOTONIC_COARSE) == tick_ns || attempt == MAX_ATTEMPTS)
			return offset_ns;
	}
}

uint64_t wall_offset_refresh(void)
{
	uint64_t offset_ns = wall_offset_cache.offset_ns;
	uint64_t before_ns = clock_steady_ns();
	uint64_t implied_ns = clock_wall_ns() - offset_ns;
	uint64_t after_ns = clock_steady_ns();
	if (implied_ns + TOLERANCE_NS < before_ns || implied_ns > after_ns + TOLERANCE_NS)
		wall_offset_cache.offset_ns = offset_ns = measure_offset_ns();
	wall_offset_cache.checked_ns = before_ns;
	return offset_ns;
}
