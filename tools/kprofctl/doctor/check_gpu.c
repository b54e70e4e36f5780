/* Turns what gpu_probe.c found about the driver, MPS and CUPTI into findings. */
#include <stdlib.h>
#include <string.h>

#include "proto/cupti/releases.h"
#include "tools/kprofctl/doctor/findings.h"
#include "tools/kprofctl/doctor/gpu_probe.h"
#include "tools/kprofctl/output/units.h"

#define CUDA_ERROR_NO_DEVICE 100
#define CUPTI_ERROR_NOT_INITIALIZED 15
/* cuptiGetVersion counted 1, 2, 3... up to release 12.9, and from 13.0 on gives MMmmpp. */
#define CUPTI_VERSION_OLDEST 18
#define CUPTI_VERSION_13_0 130000

static const char *failure_verb(const struct gpu_probe *probe)
{
	return probe->hung ? "hangs" : "crashes";
}

static void judge_driver(struct findings *findings, const struct gpu_probe *probe)
{
	const struct probed_library *driver = &probe->driver;
	if (probe->stage == PROBE_DRIVER)
		findings_add(findings, VERDICT_FAULT, "driver", "see nvidia-smi and dmesg",
			     "the NVIDIA driver %s as it starts", failure_verb(probe));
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

static void judge_mps(struct findings *findings, const struct gpu_probe *probe)
{
	if (!probe->old_gpu_under_mps)
		return;
	const char *setting = getenv("KPROF_MPS");
	if (setting && *setting && strcmp(setting, "0") != 0)
		findings_add(
			findings, VERDICT_WARNING, "MPS",
			"unset KPROF_MPS for programs that launch any",
			"under MPS on a GPU before Hopper, tracing can hang cooperative kernels");
	else
		findings_add(
			findings, VERDICT_WARNING, "MPS",
			"set KPROF_MPS=1 for programs that launch none",
			"under MPS on a GPU before Hopper no kernels are traced, since tracing "
			"can hang cooperative ones");
}

static void add_known_faults(struct findings *findings, const struct probed_library *cupti)
{
	for (size_t i = 0; i < CUPTI_FAULT_COUNT; i++)
		if (cupti_fault_applies(&cupti_faults[i], cupti->version))
			findings_add(findings, VERDICT_WARNING, "known faults",
				     cupti_faults[i].advice, "with CUPTI %s, %s",
				     cupti_release_of(cupti->version).text, cupti_faults[i].effect);
}

static void judge_loaded_cupti(struct findings *findings, const char *check,
			       const struct gpu_probe *probe)
{
	const struct probed_library *cupti = &probe->cupti;
	unsigned major = cupti->version < CUPTI_VERSION_13_0 ? 12 : cupti->version / 10000;
	bool driver_is_older = probe->devices > 0 && probe->driver.version / 1000 < major;
	if (!probe->driver.loaded) {
		findings_add(findings, VERDICT_OK, check, NULL,
			     "found %s; with no driver it was not tried", cupti->note);
	} else if (cupti->version < CUPTI_VERSION_OLDEST || major > 13) {
		findings_add(findings, VERDICT_FAULT, check,
			     "set KPROF_CUPTI to the libcupti of CUDA 12 or 13",
			     "%s is of a release that kprof does not know", cupti->note);
	} else if (cupti->result == CUPTI_ERROR_NOT_INITIALIZED || driver_is_older) {
		findings_add(findings, VERDICT_FAULT, check,
			     "upgrade the driver, or set KPROF_CUPTI to an older libcupti",
			     "the driver is too old for %s", cupti->note);
	} else if (cupti->result != 0) {
		findings_add(findings, VERDICT_FAULT, check,
			     "look that number up in cupti_result.h",
			     "%s cannot trace kernels: error %d", cupti->note, cupti->result);
	} else {
		findings_add(findings, VERDICT_OK, check, NULL, "%s is of CUDA %s%s", cupti->note,
			     cupti_release_of(cupti->version).text,
			     probe->devices > 0 ? " and starts" : "; with no GPU it was not tried");
		add_known_faults(findings, cupti);
	}
}

/* Returns false if there is nothing to judge, because no CUPTI could be loaded. */
static bool judge_cupti(struct findings *findings, const char *check, const struct gpu_probe *probe)
{
	if (probe->stage == PROBE_PYTHON)
		findings_add(findings, VERDICT_WARNING, check,
			     "fix python3, or remove it from PATH",
			     "CUPTI was not tried, because python3 %s", failure_verb(probe));
	else if (probe->stage != PROBE_DONE)
		findings_add(findings, VERDICT_FAULT, check, "set KPROF_CUPTI to another copy",
			     "CUPTI %s as it starts", failure_verb(probe));
	else if (probe->cupti.loaded)
		judge_loaded_cupti(findings, check, probe);
	return probe->stage != PROBE_DONE || probe->cupti.loaded;
}

static void explain_missing_cupti(struct findings *findings, const char *chosen,
				  const struct gpu_probe *probe)
{
	if (chosen)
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

static bool run_probe(struct findings *findings, const char *cupti_path, struct gpu_probe *probe)
{
	int rc = gpu_probe_run(cupti_path, probe);
	if (rc < 0)
		findings_add(findings, VERDICT_FAULT, "driver",
			     "check free memory and 'ulimit -u', and try again",
			     "cannot start a process to try it: %s", strerror(-rc));
	return rc == 0;
}

/* It takes a second process, since two copies of CUPTI cannot work in one. */
static void check_python_cupti(struct findings *findings, const char *path)
{
	static const char check[] = "python3's CUPTI";
	struct gpu_probe probe;
	if (run_probe(findings, path, &probe) && !judge_cupti(findings, check, &probe))
		findings_add(findings, VERDICT_WARNING, check, "install its package again",
			     "cannot use %s: %s", path, probe.cupti.note);
}

void check_gpu(struct findings *findings)
{
	const char *chosen = getenv("KPROF_CUPTI");
	if (chosen && !*chosen)
		chosen = NULL;
	struct gpu_probe probe;
	if (!run_probe(findings, chosen, &probe))
		return;
	judge_driver(findings, &probe);
	if (probe.stage == PROBE_DRIVER)
		return;
	judge_mps(findings, &probe);
	if (!judge_cupti(findings, "CUPTI", &probe))
		explain_missing_cupti(findings, chosen, &probe);
	if (*probe.python_cupti)
		check_python_cupti(findings, probe.python_cupti);
}
