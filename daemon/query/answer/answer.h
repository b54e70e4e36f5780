/* One request while it is being answered, and the commands that answer. For one thread. */
#pragma once

#include "daemon/query/answer/coverage.h"
#include "daemon/services.h"

struct answer {
	const struct services *services;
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

/* Each sends its replies, but not the coverage that ends them. */
int answer_query(struct answer *answer);
int answer_busy(struct answer *answer);
int answer_trace(struct answer *answer);
int answer_status(struct answer *answer);
int answer_clear(struct answer *answer);
int answer_order(struct answer *answer);
int fleet_answer_admin(struct answer *answer);
