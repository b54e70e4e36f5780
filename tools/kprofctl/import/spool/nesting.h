/*
 * Works out the depth and the self time of one thread's ranges. Each instant belongs to the open
 * range that began last, so self times add up to the time covered even if ranges cross.
 */
#pragma once

#include "tools/kprofctl/import/spool/spool_record.h"

/* A range inside this many others is lost, as over a limit. */
#define NESTING_DEPTH_MAX 1024

/* The caller zeroes it and sets `sink`, which gets each range once it has ended. */
struct nesting {
	struct row_sink sink;
	uint64_t now_ns;
	size_t depth;
	struct spool_row open[NESTING_DEPTH_MAX];
};

/*
 * Adds a range. Ranges must come sorted by start, the outer first. Returns 0 or the sink's error.
 */
int nesting_add(struct nesting *nesting, const struct spool_row *range);

/*
 * Passes on the open ranges, after which another thread may follow. Returns 0 or the sink's error.
 */
int nesting_finish(struct nesting *nesting);
