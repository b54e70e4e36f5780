/* Reads what the store has noted of the times when its file was damaged, removed or replaced. */
#pragma once

#include "daemon/store/read/snapshot.h"

/* Each time is 0 if there is none. */
struct recoveries {
	uint64_t last_ns;
	/* It says what happened then, in words that continue "the store". */
	char what[128];
	/* Data from before this time may be missing. */
	uint64_t loss_ns;
	/* Whole sources from before this time may be missing, also of jobs that have others. */
	uint64_t source_loss_ns;
};

int snapshot_recoveries(struct snapshot *snapshot, struct recoveries *recoveries);
