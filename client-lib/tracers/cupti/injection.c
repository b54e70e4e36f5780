#include "client-lib/tracers/cupti/injection.h"

#include <stdatomic.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/process/runtime.h"

static int initialize(void)
{
	static atomic_bool called;
	if (atomic_exchange(&called, true))
		return 1;
	int (*first_copy)(void) = first_loaded_copy_find("InitializeInjection");
	if (first_copy)
		return first_copy();
	if (runtime_is_tracing(FAMILY_GPU))
		runtime_attach_tracer(gpu_tracer_start());
	return 1;
}

int InitializeInjection(void)
{
	return KEEPING_ERRNO(initialize());
}
