/* The pretended machine's devices. Constant once devices_discover has returned. */
#pragma once

#include "tests/standin/gpu.h"

/* Reads CUDA_VISIBLE_DEVICES, and the STANDIN_ variables that describe the devices. */
void devices_discover(void);
int devices_visible_count(void);
/* Each lookup returns NULL if there is no such device. */
const struct device *devices_by_index(uint32_t index);
const struct device *devices_by_ordinal(int ordinal);
/* Returns the attribute, which all devices share, or -1 if it is not known. */
int devices_attribute(CUdevice_attribute attribute);
