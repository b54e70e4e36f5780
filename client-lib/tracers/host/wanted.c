/* Keeps the levels up to which a profiler object wants ranges. */
#include "client-lib/tracers/host/wanted.h"

#include <pthread.h>

atomic_uint_fast64_t wanted_profiled_below[2];

void wanted_start_profiling(enum kprof_tracers tracer, uint32_t level)
{
	wanted_profiled_below[tracer == KPROF_TRACER_NVTX] = (uint64_t)level + 1;
}

void wanted_stop_profiling(enum kprof_tracers tracer)
{
	wanted_profiled_below[tracer == KPROF_TRACER_NVTX] = 0;
}

/* A forked child has no profiler object. */
static void begin_child(void)
{
	wanted_stop_profiling(KPROF_TRACER_HOST);
	wanted_stop_profiling(KPROF_TRACER_NVTX);
}

static __attribute__((constructor(102))) void begin_process(void)
{
	pthread_atfork(NULL, NULL, begin_child);
}
