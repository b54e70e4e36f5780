/* One request while it is being answered. Only the thread that answers it may use it. */
#pragma once

#include "daemon/query/answer/coverage.h"

struct answer {
	const Kprof__Request *request;
	struct selection selection;
	struct snapshot *snapshot;
	struct catalog catalog;
	struct coverage coverage;
	struct replies replies;
	struct failure failure;
	/* attribution.c keeps each source's blocks of launch calls and ranges here. */
	struct host_blocks *host_blocks;
	/* Something has been sent, so it is too late to start again. */
	bool has_sent;
	/* The snapshot is open, since answer_read is running. */
	bool has_snapshot;
};

/*
 * Opens the snapshot, calls `read` and closes the snapshot. `read` must send nothing. Returns its
 * result, or the error of the store that caused it.
 */
int answer_read(struct answer *answer, int (*read)(struct answer *answer, void *context),
		void *context);

/* Returns whether the client has left. The context is a struct answer. */
bool answer_is_abandoned(void *context);
