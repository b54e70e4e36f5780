/*
 * Reads a window at the coarsest resolution that is still exact: hours, then minutes, then blocks
 * at its edges and past the watermark. Each record is in exactly one of the pieces. Where the finer
 * data is gone, the window widens and the coverage says so. Hours for which summaries have stood
 * are left out.
 */
#pragma once

#include "daemon/query/answer/answer.h"

struct plan {
	struct answer *answer;
	/* If this is set, an hour is used only where its minutes are gone. */
	bool by_minute;
	/* This must take all of a period. Its source is a selected one. */
	int (*read_period)(void *context, struct known_source *source, const struct period *period);
	/*
	 * This must take the block's records that start in the window, if its source is selected.
	 */
	int (*read_block)(void *context, const struct block_row *row, struct window window);
	void *context;
};

/*
 * Calls the plan's functions for the pieces of the answer's window, and stops at the first error.
 * The answer's snapshot must be open.
 */
int plan_run(const struct plan *plan);
