/*
 * Which range launched a record: its correlation id leads to the launch call, and that call's
 * thread and time to the innermost range that was open. Needs an open snapshot.
 */
#pragma once

#include "daemon/query/block_filter.h"

/* All zeros is a new one. */
struct attribution {
	struct host_blocks *sources;
};

/* Sets one entry of `ranges` for each selected row: the range's name, or NULL. */
int attribution_find(struct attribution *attribution, struct answer *answer,
		     const struct filtered_block *filtered, const struct known_name **ranges);
void attribution_release(struct attribution *attribution);
