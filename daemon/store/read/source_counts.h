/* The sources at a glance, without reading those that have ended. Needs an open snapshot. */
#pragma once

#include "daemon/store/read/snapshot.h"

struct census {
	uint64_t finished;
	/* Gone without a goodbye. */
	uint64_t incomplete;
};

/* Counts the sources that have ended, and visits the others, oldest first. */
int snapshot_census(struct snapshot *snapshot, struct census *census,
		    int (*visit_connected)(void *context, int64_t id), void *context);
