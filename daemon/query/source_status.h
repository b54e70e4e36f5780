/* What `status` says of one source. */
#pragma once

#include "daemon/store/read/snapshot.h"

/* Borrows from its source, and points into itself. */
struct source_status {
	Kprof__SourceStatus message;
	uint64_t losses[LOSS_CAUSE_COUNT];
};

/* Needs an open snapshot. The caller releases *status, also after a failure. */
int source_status_read(struct snapshot *snapshot, const struct stored_source *source,
		       struct source_status *status);
void source_status_release(struct source_status *status);
