/* The clock of records: the wall clock, WSL2's, or one that a client registered. Any thread. */
#pragma once

#include "tests/standin/gpu.h"

/* Applies STANDIN_WSL. To be called when CUPTI starts. */
void timestamps_start(void);
/* Changes the work's times from wall-clock nanoseconds to what its record shows. */
void timestamps_convert(struct work *work);
/* From now on, every record of GPU work has both timestamps 0. */
void timestamps_exhaust_device_buffers(void);
