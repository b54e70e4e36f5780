/* Adds up the busy time of all GPUs for each minute or hour. */
#pragma once

#include "tools/kprofctl/output/losses.h"
#include "tools/kprofctl/views/busy.h"

struct trend_point {
	/* The times are sums over GPUs. from_ns and to_ns are the earliest and the latest. */
	Kprof__Busy sum;
	uint64_t wall_ns;
	uint64_t gpus;
	/* These count the records that were lost in the interval. */
	struct cell losses[LOSS_COLUMN_COUNT];
};

/* Adds the times of one GPU to a point, which starts as all zeros and borrows from the first. */
void trend_point_add(struct trend_point *point, const Kprof__Busy *busy);

/*
 * Sets *points to an array in order of time, which the caller frees, from times that were fetched
 * for whole GPUs with that interval. It sorts the times. Returns the number of points, or -ENOMEM.
 */
ptrdiff_t busy_trend_make(struct busy_times *times, uint64_t interval_ns,
			  struct trend_point **points);
