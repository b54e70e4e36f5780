/* Reads how far the search for steps has come. The snapshot must have begun. */
#pragma once

#include "daemon/store/read/snapshot.h"

/* This says what the steps of one source's device lack. */
struct step_shortfall {
	int64_t source;
	/* The records of this window, which may be empty, have not been searched yet. */
	struct window pending;
	/* This many records, which start in `late`, came after their time had been searched. */
	uint64_t late_records;
	struct window late;
};

/*
 * Visits the devices whose steps lack something, though perhaps not if their source ended before
 * since_ns. In a file of version 1, all steps are lacking.
 */
int snapshot_each_step_shortfall(struct snapshot *snapshot, uint64_t since_ns,
				 int (*visit)(void *context,
					      const struct step_shortfall *shortfall),
				 void *context);
