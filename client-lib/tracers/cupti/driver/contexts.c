/* Waits for the GPU work of every CUDA context that exists, through the driver's API. */
#include "client-lib/tracers/cupti/driver/contexts.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#define DRIVER_FUNCTIONS(X)             \
	X(cuCtxGetCurrent)              \
	X(cuCtxPopCurrent_v2)           \
	X(cuCtxPushCurrent_v2)          \
	X(cuCtxSynchronize)             \
	X(cuDeviceGet)                  \
	X(cuDeviceGetCount)             \
	X(cuDevicePrimaryCtxGetState)   \
	X(cuDevicePrimaryCtxRelease_v2) \
	X(cuDevicePrimaryCtxRetain)

struct driver {
#define DECLARE(name) __typeof__(name) *(name);
	DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
};

static bool resolve(struct driver *driver, void *library)
{
	bool whole = true;
#define RESOLVE(name) whole &= (driver->name = dlsym(library, #name)) != NULL;
	DRIVER_FUNCTIONS(RESOLVE)
#undef RESOLVE
	return whole;
}

static bool synchronize_primary(const struct driver *driver, int ordinal, CUcontext done)
{
	CUdevice device;
	CUcontext context;
	unsigned flags;
	int active = 0;
	if (driver->cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
	    driver->cuDevicePrimaryCtxGetState(device, &flags, &active) != CUDA_SUCCESS || !active)
		return true;
	if (driver->cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
		return false;
	bool finished = context == done;
	if (!finished && driver->cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
		finished = driver->cuCtxSynchronize() == CUDA_SUCCESS;
		driver->cuCtxPopCurrent_v2(&context);
	}
	driver->cuDevicePrimaryCtxRelease_v2(device);
	return finished;
}

static bool synchronize_all(const struct driver *driver)
{
	int count;
	CUcontext current = NULL;
	/* Then CUDA has not started, and nothing can be running. */
	if (driver->cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return true;
	driver->cuCtxGetCurrent(&current);
	bool finished = !current || driver->cuCtxSynchronize() == CUDA_SUCCESS;
	for (int ordinal = 0; ordinal < count; ordinal++)
		finished &= synchronize_primary(driver, ordinal, current);
	return finished;
}

int contexts_synchronize(void)
{
	struct driver driver;
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
	bool finished = !library || (resolve(&driver, library) && synchronize_all(&driver));
	if (library)
		dlclose(library);
	dlerror();
	return finished ? 0 : -EIO;
}
