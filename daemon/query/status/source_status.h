/* What `status` says of one source. */
#pragma once

#include "daemon/store/read/snapshot.h"

/* The message borrows from the stored source and points into this struct, so do not copy it. */
struct source_status {
	Kprof__SourceStatus message;
	uint64_t losses[LOSS_CAUSE_COUNT];
};

/* Fills *status. The snapshot must be open. The caller releases *status, even after a failure. */
int source_status_read(struct snapshot *snapshot, const struct stored_source *source,
		       struct source_status *status);
void source_status_release(struct source_status *status);
