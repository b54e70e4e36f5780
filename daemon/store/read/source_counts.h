/* Counts sources without reading those that have ended. It needs a snapshot that has begun. */
#pragma once

#include "daemon/store/read/snapshot.h"

struct source_counts {
	uint64_t finished;
	/* These are gone, and did not exit cleanly. */
	uint64_t incomplete;
};

/*
 * Counts the sources that have ended, and visits the others, oldest first. The file must be one
 * that this daemon writes, and so has the present version.
 */
int snapshot_count_sources(struct snapshot *snapshot, struct source_counts *counts,
			   int (*visit_connected)(void *context, int64_t id), void *context);
