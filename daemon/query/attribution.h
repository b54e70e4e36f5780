/*
 * Attributes records to the ranges that launched them. A record's correlation id leads to its
 * launch call, and that call's thread and time to the innermost range that was open.
 */
#pragma once

#include "daemon/query/block_filter.h"

/* Remembers each source's blocks of launch calls and ranges. A struct of zeros is a new one. */
struct attribution {
	struct host_blocks *sources;
};

/*
 * Sets one entry of `ranges` for each selected row, to the name of its range or to NULL. The names
 * belong to the answer's catalog. The answer's snapshot must be open.
 */
int attribution_find(struct attribution *attribution, struct answer *answer,
		     const struct filtered_block *filtered, const struct known_name **ranges);
void attribution_release(struct attribution *attribution);
