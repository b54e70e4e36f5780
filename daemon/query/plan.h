/*
 * Reads a window at the coarsest resolution that is still exact: hours, then minutes, then blocks
 * at its edges and past the watermark. Each record is in exactly one of the pieces. Where the finer
 * data is gone, the window widens and the coverage says so. Needs an open snapshot.
 */
#pragma once

#include "daemon/query/answer/answer.h"

struct plan {
	struct answer *answer;
	/* Use an hour only if its minutes are gone. */
	bool by_minute;
	/* All of a period of a selected source. */
	int (*read_period)(void *context, struct known_source *source, const struct period *period);
	/* The records of a block that start in the window. Its source may not be selected. */
	int (*read_block)(void *context, const struct block_row *row, struct window window);
	void *context;
};

int plan_run(const struct plan *plan);
