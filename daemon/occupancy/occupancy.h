/* How many blocks of a launch fit on one multiprocessor at once. */
#pragma once

#include <stdbool.h>

#include "proto/model/shape.h"

struct occupancy {
	uint32_t active_blocks;
	/* Of the multiprocessor's warps, from 0 to 1. */
	double share;
};

/* False if the limits (which may be NULL) or the shape do not say enough. */
bool occupancy_compute(const Kprof__DeviceLimits *limits, const struct shape *shape,
		       struct occupancy *out);
