/* The pretended machine's devices. Constant once devices_discover has returned. */
#pragma once

#include "tests/standin/gpu.h"

/* Reads CUDA_VISIBLE_DEVICES, and the STANDIN_ variables that describe the devices. */
void devices_discover(void);
int devices_visible_count(void);
/* Both give NULL if there is none. */
const struct device *devices_by_index(uint32_t index);
const struct device *devices_by_ordinal(int ordinal);
/* All devices are alike. -1 for an attribute that is not known. */
int devices_attribute(CUdevice_attribute attribute);
