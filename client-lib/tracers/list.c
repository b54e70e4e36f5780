/* The built-in tracers, in the sequence in which they are called. A new tracer gets a row here. */
#include "client-lib/process/tracer.h"
#include "client-lib/tracers/cupti/injection.h"
#include "client-lib/tracers/host/tracer.h"
#include "client-lib/tracers/nvtx/nvtx.h"
#include "proto/util/array.h"

struct tracer *const tracer_list[] = {
	&host_tracer,
	&nvtx_tracer,
	&cupti_tracer,
	NULL,
};

_Static_assert(ARRAY_LENGTH(tracer_list) - 1 <= TRACERS_MAX, "raise TRACERS_MAX");
