/* Finds the blocks that busy time must be computed from, for the fold and for queries. */
#pragma once

#include "daemon/store/busy/intervals.h"
#include "daemon/store/sqlite/db.h"

/* A folded block of GPU records. `owner` is the caller's. */
struct busy_block {
	int64_t id;
	struct window reach;
	void *owner;
};

/* All zeros is an empty one. The caller frees the items. */
struct busy_blocks {
	struct busy_block *items;
	size_t count;
	size_t capacity;
};

/* Appends those of a source's blocks, up to an id, in which something of `wanted` may have run. */
int busy_blocks_find(struct db *db, int64_t source, int64_t last_id, const struct intervals *wanted,
		     void *owner, struct busy_blocks *blocks);
/* By their first start. */
void busy_blocks_sort(struct busy_blocks *blocks);
