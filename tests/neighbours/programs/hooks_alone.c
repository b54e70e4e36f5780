/* An injection that installs kprof's hooks in the loaded CUPTI, and never calls it. */
#include <dlfcn.h>
#include <stdlib.h>

#include "client-lib/tracers/cupti/callbacks.h"
#include "client-lib/tracers/cupti/hooks.h"
#include "client-lib/tracers/cupti/sharing.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)

bool sharing_begin_call(const struct guest_call *call)
{
	abort();
}

void sharing_end_call(const struct guest_call *call, CUptiResult result)
{
	abort();
}

void CUPTIAPI callbacks_request(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	abort();
}

void CUPTIAPI callbacks_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
				 size_t valid_bytes)
{
	abort();
}

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)

__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
	struct library library = {.handle = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD)};
	if (!library.handle)
		library.handle = dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
	library.cuptiGetVersion = dlsym(library.handle, "cuptiGetVersion");
	if (hooks_install(&library) < 0)
		abort();
	return 1;
}
