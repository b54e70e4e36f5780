/* Theoretical occupancy: how many blocks of a launch fit on one SM at once. */
#pragma once

#include <stdbool.h>

#include "proto/model/shape.h"

struct occupancy {
	uint32_t active_blocks;
	/* Those blocks take this fraction of the SM's warps, from 0 to 1. */
	double fraction;
};

/*
 * Fills *out for a launch of this shape. Returns false if the shape or the limits, which may be
 * NULL, do not say enough.
 */
bool occupancy_compute(const Kprof__DeviceLimits *limits, const struct shape *shape,
		       struct occupancy *out);
