/* Loads the NVIDIA driver and a CUPTI that suits it, and looks up their functions. */
#include "client-lib/tracers/cupti/driver/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "client-lib/base/log.h"
#include "client-lib/process/settings.h"

/* Without the driver, some releases of CUPTI crash in their first call. */
static bool open_driver(struct library *library, char *reason, size_t reason_bytes)
{
	library->driver = dlopen("libcuda.so.1", CUPTI_SEARCH_FLAGS);
	if (!library->driver) {
		snprintf(reason, reason_bytes, "there is no NVIDIA driver: %s", dlerror());
		return false;
	}
	cupti_search_driver_release(library->driver, library->driver_release);
#define RESOLVE(name) library->name = dlsym(library->driver, #name);
	DRIVER_FUNCTIONS(RESOLVE)
#undef RESOLVE
	return true;
}

/* A later `import torch` binds to the loaded copy, and fails if that is older than its own. */
static void *open_from_python(const char *driver_release)
{
	/* These are large for the stack of the program's thread, and CUPTI is loaded only once. */
	static struct python python;
	static char path[PATH_MAX];
	if (!python_of_process(&python) || !cupti_search_python(&python, driver_release, path))
		return NULL;
	void *handle = dlopen(path, CUPTI_SEARCH_FLAGS);
	if (!handle)
		log_line("cannot load Python's CUPTI: %s", dlerror());
	return handle;
}

static void *open_library(const char *driver_release, char *reason, size_t reason_bytes)
{
	void *handle = cupti_search_loaded();
	snprintf(reason, reason_bytes, "found no libcupti.so.12 or .13: set KPROF_CUPTI to one");
	const char *path = settings_variable("KPROF_CUPTI");
	if (!handle && path && !(handle = dlopen(path, CUPTI_SEARCH_FLAGS))) {
		snprintf(reason, reason_bytes, "cannot load KPROF_CUPTI: %s", dlerror());
		log_line("%s", reason);
	}
	if (!handle)
		handle = open_from_python(driver_release);
	return handle ? handle : cupti_search_toolkits(driver_release);
}

static const char *resolve(struct library *library, void *handle)
{
	const char *missing = NULL;
	library->handle = handle;
#define RESOLVE(name)                                \
	if (!(library->name = dlsym(handle, #name))) \
		missing = #name;
	CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
	library->cuptiActivityEnableDriverApi = dlsym(handle, "cuptiActivityEnableDriverApi");
	library->cuptiActivityGetAttribute = dlsym(handle, "cuptiActivityGetAttribute");
	library->cuptiGetThreadIdType = dlsym(handle, "cuptiGetThreadIdType");
	return missing;
}

/* The toolkit's stub of the driver fails every call, and CUPTI 13.2 crashes on it too. */
static bool driver_answers(const struct library *library, char *reason, size_t reason_bytes)
{
	int version;
	if (library->cuDriverGetVersion && library->cuDriverGetVersion(&version) == CUDA_SUCCESS)
		return true;
	snprintf(reason, reason_bytes, "there is no NVIDIA driver: libcuda.so.1 is only a stub");
	return false;
}

int library_load(struct library *library, bool may_call_driver, char *reason, size_t reason_bytes)
{
	if (!open_driver(library, reason, reason_bytes) ||
	    (may_call_driver && !driver_answers(library, reason, reason_bytes)))
		return -ENODEV;
	void *handle = open_library(library->driver_release, reason, reason_bytes);
	const char *missing = handle ? resolve(library, handle) : NULL;
	/* The program must not find our failures as its own. */
	dlerror();
	if (!handle)
		return -ENOENT;
	if (missing) {
		snprintf(reason, reason_bytes, "the CUPTI library has no %s", missing);
		return -ENOSYS;
	}
	CUptiResult result = library->cuptiGetVersion(&library->version);
	if (result != CUPTI_SUCCESS) {
		snprintf(reason, reason_bytes,
			 "CUPTI cannot use this NVIDIA driver: cuptiGetVersion gave error %d",
			 result);
		return -ENODEV;
	}
	if (library->version >= LIBRARY_VERSION_12 && library->version < LIBRARY_VERSION_14)
		return 0;
	snprintf(reason, reason_bytes, "CUPTI's API version is %u: kprof knows CUPTI 12 and 13",
		 library->version);
	return -ENOTSUP;
}
