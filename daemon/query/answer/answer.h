/* One request while it is being answered. For one thread. */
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
	/* Something has been sent, so it is too late to start again. */
	bool has_sent;
};

/* Runs `read` inside a snapshot. */
int answer_read(struct answer *answer, int (*read)(struct answer *answer, void *context),
		void *context);

/* Whether the client of this answer has left. */
bool answer_is_abandoned(void *context);
