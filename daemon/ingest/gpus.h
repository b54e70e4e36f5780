/* The node's GPUs in the order that nvidia-smi shows them, which is that of their bus addresses. */
#pragma once

#include <stddef.h>

#define GPUS_DRIVER_DIR "/proc/driver/nvidia/gpus"
#define GPUS_MAX 64

struct gpus {
	size_t count;
	/* Empty where the driver does not tell. */
	char uuids[GPUS_MAX][48];
};

/* None if there is no driver. It may block while the driver is busy. */
void gpus_read(const char *driver_dir, struct gpus *gpus);
/* The index, or -ENOENT. */
int gpus_find(const struct gpus *gpus, const char *uuid);
