/* Lets the profiler object switch the ranges of kprof.h on for the length of a span. */
#include "client-lib/tracers/host/tracer.h"

#include "client-lib/tracers/host/wanted.h"

static int start_span(void *context)
{
	const struct tracer_span_context *span = context;
	wanted_start_profiling(KPROF_TRACER_HOST, span->level);
	return 0;
}

static int stop_span(void *context)
{
	(void)context;
	wanted_stop_profiling(KPROF_TRACER_HOST);
	return 0;
}

struct tracer host_tracer = {
	.profiler_bit = KPROF_TRACER_HOST,
	.span_calls = {.start = start_span, .stop = stop_span},
};
