/* Sends the versions of CUPTI and of the driver with the process's sources. */
#include "client-lib/tracers/cupti/driver/versions.h"

#include "client-lib/process/gpu_info.h"

void versions_describe(const struct library *library, const char *unshared_reason,
		       bool may_call_driver)
{
	static Kprof__Versions known = KPROF__VERSIONS__INIT;
	static bool described;
	if (!library->driver)
		return;

	int cuda_version;
	if (may_call_driver && !known.has_driver_cuda && library->cuDriverGetVersion &&
	    library->cuDriverGetVersion(&cuda_version) == CUDA_SUCCESS) {
		known.has_driver_cuda = true;
		known.driver_cuda = (uint32_t)cuda_version;
		described = false;
	}
	if (described && known.unshared_reason == unshared_reason)
		return;
	known.has_cupti_api = library->version != 0;
	known.cupti_api = library->version;
	known.driver_release = *library->driver_release ? (char *)library->driver_release : NULL;
	known.unshared_reason = (char *)unshared_reason;
	gpu_info_set_versions(&known);
	described = true;
}
