/* Lists the node's GPUs as nvidia-smi numbers them, which is by their bus addresses. */
#pragma once

#include <stddef.h>

#define GPUS_DRIVER_DIR "/proc/driver/nvidia/gpus"
#define GPUS_MAX 64

struct gpus {
	size_t count;
	/* A UUID is empty if the driver does not give it. */
	char uuids[GPUS_MAX][48];
};

/* Reads the list, which is empty if there is no driver. It may block while the driver is busy. */
void gpus_read(const char *driver_dir, struct gpus *gpus);
/* Returns the index of the GPU with this UUID, or -ENOENT. */
int gpus_find(const struct gpus *gpus, const char *uuid);
