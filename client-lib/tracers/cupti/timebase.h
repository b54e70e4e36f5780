/*
 * Converts CUPTI's timestamps to the wall clock. They are wall time by default, CLOCK_MONOTONIC_RAW
 * on WSL2, and the CPU's cycle counter once torch.profiler has run. Any thread may call these.
 */
#pragma once

#include <stdbool.h>

#include "client-lib/tracers/cupti/driver/library.h"

/* A straight line from CUPTI's clock to the wall clock, which holds for the recent past. */
struct timebase {
	/* It is 0 if CUPTI's timestamps are wall time already. */
	double ns_per_tick;
	uint64_t ticks;
	uint64_t wall_ns;
};

/* Begins to measure the rate of CUPTI's clock. Call it at the start, and when the clock changes. */
void timebase_restart(const struct library *library);
/*
 * Takes CUPTI's present clock as the one to convert from. Returns false if it is none of CUPTI's
 * own, and too little time has passed since the restart to know its rate.
 */
bool timebase_adopt(const struct library *library);
/* Gives the conversion for now. Returns false if CUPTI no longer has the clock that was adopted. */
bool timebase_read(const struct library *library, struct timebase *timebase);

/*
 * Each time that Kineto registers its clock again, CUPTI stamps a record with wall time instead.
 * The two clocks are years apart, so the nearer one is the timestamp's.
 */
static inline bool timebase_is_wall_time(const struct timebase *timebase, uint64_t timestamp)
{
	return __builtin_fabs((double)(int64_t)(timestamp - timebase->wall_ns)) <
	       __builtin_fabs((double)(int64_t)(timestamp - timebase->ticks));
}

/* Converts the two timestamps of a record in place. Impossible ones stay impossible. */
static inline void timebase_convert(const struct timebase *timebase, uint64_t *start, uint64_t *end)
{
	if (__builtin_expect(timebase->ns_per_tick == 0, true) || !*start ||
	    timebase_is_wall_time(timebase, *start))
		return;
	double offset_ns = (double)(int64_t)(*start - timebase->ticks) * timebase->ns_per_tick;
	double duration_ns = (double)(*end - *start) * timebase->ns_per_tick + 0.5;
	bool possible =
		*end >= *start && duration_ns < 0x1p62 && !timebase_is_wall_time(timebase, *end);
	*start = offset_ns > -0x1p62 && offset_ns < 0x1p62
			 ? timebase->wall_ns + (uint64_t)(int64_t)offset_ns
			 : 0;
	if (*end)
		*end = possible ? *start + (uint64_t)duration_ns : *start - 1;
}
