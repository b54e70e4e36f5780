/*
 * Works out the depth and the self time of one thread's ranges. Each instant belongs to the open
 * range that began last, so self times add up to the time covered even if ranges cross.
 */
#pragma once

#include "tools/kprofctl/import/spool/spool_record.h"

/* A range inside this many others is lost, as over a limit. */
#define NESTING_DEPTH_MAX 1024

/* Start as zeros with a sink, to which each range goes once it has ended. */
struct nesting {
	struct row_sink sink;
	uint64_t now_ns;
	size_t depth;
	struct spool_row open[NESTING_DEPTH_MAX];
};

/* Ranges come in order of start, and the outer first. */
int nesting_add(struct nesting *nesting, const struct spool_row *range);
/* Ends the thread. Another may follow. */
int nesting_finish(struct nesting *nesting);
