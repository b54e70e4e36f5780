/* The exported functions that start the CUPTI tracer, and ask whether it can run. */
#include "client-lib/tracers/cupti/injection.h"

#include <stdatomic.h>

#include "client-lib/base/first_loaded_copy.h"
#include "client-lib/base/keeping_errno.h"
#include "client-lib/process/process.h"
#include "client-lib/process/switches.h"

static int initialize(void)
{
	static atomic_bool called;
	if (atomic_exchange(&called, true))
		return 1;
	int (*first_copy)(void) = first_loaded_copy_find("InitializeInjection");
	if (first_copy)
		return first_copy();
	if (switches_is_tracing(FAMILY_GPU)) {
		cupti_tracer_start();
		process_attach_tracer(&cupti_tracer);
	}
	return 1;
}

int InitializeInjection(void)
{
	return KEEPING_ERRNO(initialize());
}

int kprof_cupti_check(const char **reason)
{
	int program_errno = errno;
	const char *obstacle = cupti_tracer_obstacle();
	errno = program_errno;
	if (reason)
		*reason = obstacle;
	return obstacle ? -ENODEV : 0;
}
