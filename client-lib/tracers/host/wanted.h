/* Says which audiences want a range just now. Any thread may call these functions. */
#pragma once

#include "client-lib/capture/dispatch.h"
#include "client-lib/include/kprof_profiler.h"

/*
 * Each is one more than the highest level that a profiler object wants, or 0. The first is for the
 * C API and the second for NVTX. Only wanted.c writes them.
 */
extern __attribute__((visibility("hidden"))) atomic_uint_fast64_t wanted_profiled_below[2];

/* Returns the AUDIENCE bits of those who now want a range of that level from that tracer. */
static inline unsigned wanted_audiences(enum kprof_tracers tracer, uint32_t level)
{
	return dispatch_audiences(switches_is_recording(FAMILY_RANGE) && level <= switches_level(),
				  level < wanted_profiled_below[tracer == KPROF_TRACER_NVTX]);
}

/* Returns whether the C API's ranges of that level are known to be unwanted. It makes no call. */
static inline bool wanted_by_nobody(uint32_t level)
{
	return switches_skips_ranges(level) && level >= wanted_profiled_below[0];
}

/* Makes the profiler object want that tracer's ranges, up to that level. */
void wanted_start_profiling(enum kprof_tracers tracer, uint32_t level);
/* Makes the profiler object want none of that tracer's ranges. */
void wanted_stop_profiling(enum kprof_tracers tracer);
