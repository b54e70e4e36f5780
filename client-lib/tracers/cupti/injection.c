#include "client-lib/tracers/cupti/injection.h"

#include <stdatomic.h>

#include "client-lib/base/keeping_errno.h"
#include "client-lib/process/runtime.h"

static int initialize(void)
{
	static atomic_bool called;
	if (atomic_exchange(&called, true))
		return 1;
	int (*elder)(void) = runtime_find_elder("InitializeInjection");
	if (elder)
		return elder();
	if (runtime_is_tracing(FAMILY_GPU))
		runtime_attach_tracer(gpu_tracer_start());
	return 1;
}

int InitializeInjection(void)
{
	return KEEPING_ERRNO(initialize());
}
