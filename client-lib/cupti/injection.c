#include "client-lib/cupti/injection.h"

#include <errno.h>
#include <stdatomic.h>

#include "client-lib/runtime/runtime.h"

int InitializeInjection(void)
{
	static atomic_bool called;
	int program_errno = errno;
	if (!atomic_exchange(&called, true) && runtime_is_tracing(FAMILY_GPU))
		runtime_attach_tracer(gpu_tracer_start());
	errno = program_errno;
	return 1;
}
