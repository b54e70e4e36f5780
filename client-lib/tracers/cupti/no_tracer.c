/* Takes the tracer's place in a build with no CUDA toolkit. */
#include <errno.h>

#include "client-lib/base/log.h"
#include "client-lib/process/tracer.h"
#include "client-lib/tracers/cupti/injection.h"

static const char reason[] = "this libkprof was built without the CUPTI tracer";

static struct tracing_status status(void)
{
	return (struct tracing_status){
		.state = KPROF__TRACING_STATE__STATE_STOOD_DOWN,
		.reason = reason,
	};
}

void cupti_tracer_start(void)
{
	log_line("not tracing: %s", reason);
}

const char *cupti_tracer_obstacle(void)
{
	return reason;
}

static int refuse(void *context)
{
	(void)context;
	return -ENODEV;
}

struct tracer cupti_tracer = {
	.status = status,
	.profiler_bit = KPROF_TRACER_GPU,
	.span_calls = {.prepare = refuse},
};
