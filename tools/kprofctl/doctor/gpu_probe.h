/* Tries the driver and CUPTI in a process of its own, since a broken one may crash or hang. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/cupti/python_folders.h"

struct probed_library {
	bool loaded;
	/* This is the library's path, or the reason why it was not loaded. */
	char note[400];
	uint32_t version;
	/* This is the result of cuInit for the driver, or of enabling kernel records for CUPTI. */
	int result;
};

enum probe_stage {
	PROBE_DRIVER,
	PROBE_PYTHON,
	PROBE_CUPTI,
	PROBE_DONE,
};

struct gpu_probe {
	/* Unless this is PROBE_DONE, it is the stage in which the child crashed or hung. */
	enum probe_stage stage;
	bool hung;
	struct probed_library driver;
	struct probed_library cupti;
	int devices;
	/* Whether MPS is in use on a GPU before Hopper. */
	bool old_gpu_under_mps;
	/* The python3 on the PATH, and the CUPTI that its programs would get instead, or "". */
	struct python python;
	char python_cupti[PATH_MAX];
};

/*
 * Tries the driver, and the CUPTI at `cupti_path`. With NULL it searches for CUPTI, as the library
 * does outside Python. Returns 0, or a negative errno if it cannot start the child.
 */
int gpu_probe_run(const char *cupti_path, struct gpu_probe *probe);
