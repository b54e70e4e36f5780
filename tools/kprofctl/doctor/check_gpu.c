#include <stdlib.h>
#include <string.h>

#include "tools/kprofctl/doctor/findings.h"
#include "tools/kprofctl/doctor/gpu_probe.h"
#include "tools/kprofctl/output/units.h"

#define CUDA_ERROR_NO_DEVICE 100
#define CUPTI_ERROR_NOT_INITIALIZED 15
/* cuptiGetVersion counted 1, 2, 3... up to release 12.9, and from 13.0 on gives MMmmpp. */
#define CUPTI_VERSION_OLDEST 18
#define CUPTI_VERSION_13_0 130000

static const char *mishap(const struct gpu_probe *probe)
{
	return probe->hung ? "hangs" : "crashes";
}

static void judge_driver(struct findings *findings, const struct gpu_probe *probe)
{
	const struct probed_library *driver = &probe->driver;
	if (probe->stage == PROBE_DRIVER)
		findings_add(findings, VERDICT_FAULT, "driver", "see nvidia-smi and dmesg",
			     "the NVIDIA driver %s as it starts", mishap(probe));
	else if (!driver->loaded)
		findings_add(findings, VERDICT_FAULT, "driver",
			     "install the NVIDIA driver, or give the container its GPUs; imports "
			     "and the C API work without it",
			     "no CUDA program can run here: %s", driver->note);
	else if (driver->result == CUDA_ERROR_NO_DEVICE || (!driver->result && !probe->devices))
		findings_add(findings, VERDICT_FAULT, "driver",
			     "check CUDA_VISIBLE_DEVICES, nvidia-smi and access to /dev/nvidia*",
			     "the driver sees no GPU");
	else if (driver->result != 0)
		findings_add(findings, VERDICT_FAULT, "driver",
			     "see nvidia-smi; a driver that was upgraded needs a reboot",
			     "%s does not start: CUDA error %d", driver->note, driver->result);
	else
		findings_add(findings, VERDICT_OK, "driver", NULL, "CUDA %u.%u with %s",
			     driver->version / 1000, driver->version % 1000 / 10,
			     units_counted((uint64_t)probe->devices, "GPU").text);
}

static void judge_loaded_cupti(struct findings *findings, const struct gpu_probe *probe)
{
	const struct probed_library *cupti = &probe->cupti;
	unsigned major = cupti->version < CUPTI_VERSION_13_0 ? 12 : cupti->version / 10000;
	bool driver_is_older = probe->devices > 0 && probe->driver.version / 1000 < major;
	if (cupti->version < CUPTI_VERSION_OLDEST || major > 13)
		findings_add(findings, VERDICT_FAULT, "CUPTI",
			     "set KPROF_CUPTI to the libcupti of CUDA 12 or 13",
			     "%s is of a release that kprof does not know", cupti->note);
	else if (cupti->result == CUPTI_ERROR_NOT_INITIALIZED || driver_is_older)
		findings_add(findings, VERDICT_FAULT, "CUPTI",
			     "upgrade the driver, or set KPROF_CUPTI to an older libcupti",
			     "the driver is too old for %s", cupti->note);
	else if (cupti->result != 0)
		findings_add(findings, VERDICT_FAULT, "CUPTI",
			     "look that number up in cupti_result.h",
			     "%s cannot trace kernels: error %d", cupti->note, cupti->result);
	else
		findings_add(findings, VERDICT_OK, "CUPTI", NULL, "%s is of CUDA %u%s", cupti->note,
			     major,
			     probe->devices > 0 ? " and starts" : "; with no GPU it was not tried");
}

static void judge_cupti(struct findings *findings, const struct gpu_probe *probe)
{
	const char *chosen = getenv("KPROF_CUPTI");
	if (probe->stage == PROBE_CUPTI)
		findings_add(findings, VERDICT_FAULT, "CUPTI", "set KPROF_CUPTI to another copy",
			     "CUPTI %s as it starts", mishap(probe));
	else if (probe->cupti.loaded)
		judge_loaded_cupti(findings, probe);
	else if (chosen && *chosen)
		findings_add(findings, VERDICT_FAULT, "CUPTI",
			     "set it to the path of a libcupti.so.12 or .13, or unset it",
			     "KPROF_CUPTI is %s: %s", chosen, probe->cupti.note);
	else
		findings_add(
			findings, VERDICT_WARNING, "CUPTI",
			"install the CUDA toolkit's CUPTI, or set KPROF_CUPTI to a copy",
			"the system has none, so only programs that bring their own are traced, "
			"as PyTorch and JAX do");
}

void check_gpu(struct findings *findings)
{
	struct gpu_probe probe;
	int rc = gpu_probe_run(&probe);
	if (rc < 0) {
		findings_add(findings, VERDICT_FAULT, "driver",
			     "try again when the machine has room",
			     "cannot start a process to try it: %s", strerror(-rc));
		return;
	}
	judge_driver(findings, &probe);
	if (probe.stage != PROBE_DRIVER)
		judge_cupti(findings, &probe);
}
