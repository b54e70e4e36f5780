/*
 * Preloaded, this lets the real PAPI count perf's software events on a CPU that is newer than its
 * libpfm. PAPI insists on finding one core PMU, so where there is none, perf's own is called that.
 */
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <stdbool.h>

__attribute__((visibility("default"))) pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu,
								  pfm_pmu_info_t *output)
{
	__typeof__(pfm_get_pmu_info) *real =
		dlsym(dlopen("libpfm.so.4", RTLD_NOW | RTLD_NOLOAD), "pfm_get_pmu_info");
	pfm_err_t rc = real(pmu, output);
	if (rc != PFM_SUCCESS || pmu != PFM_PMU_PERF_EVENT)
		return rc;

	bool known = false;
	for (int other = PFM_PMU_NONE; other < PFM_PMU_MAX; other++) {
		pfm_pmu_info_t info = {.size = sizeof(info)};
		known |= other != PFM_PMU_INTEL_X86_ARCH && real(other, &info) == PFM_SUCCESS &&
			 info.is_present && info.type == PFM_PMU_TYPE_CORE;
	}
	if (!known) {
		output->type = PFM_PMU_TYPE_CORE;
		output->num_cntrs = 8;
	}
	return rc;
}
