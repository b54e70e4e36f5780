/* Tries the driver and CUPTI in a process of its own, since a broken one may crash or hang. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct probed_library {
	bool loaded;
	/* Its path, or why it was not loaded. */
	char note[400];
	uint32_t version;
	/* Of cuInit, or of enabling kernel records. */
	int result;
};

enum probe_stage {
	PROBE_DRIVER,
	PROBE_CUPTI,
	PROBE_DONE,
};

struct gpu_probe {
	/* Before PROBE_DONE: where it crashed or hung. */
	enum probe_stage stage;
	bool hung;
	struct probed_library driver;
	struct probed_library cupti;
	int devices;
};

int gpu_probe_run(struct gpu_probe *probe);
