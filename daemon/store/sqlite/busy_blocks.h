/* Finds the blocks that busy time must be computed from, for the fold and for queries. */
#pragma once

#include "daemon/store/busy/intervals.h"
#include "daemon/store/sqlite/db.h"

/* A folded block of GPU records, which all ran within `reach`. `owner` is for the caller's use. */
struct busy_block {
	int64_t id;
	struct window reach;
	void *owner;
};

/* All zeros is an empty list. The caller frees the items. */
struct busy_blocks {
	struct busy_block *items;
	size_t count;
	size_t capacity;
};

/*
 * Appends the source's blocks, up to last_id, whose records may have run during `wanted`. Returns
 * the sticky error.
 */
int busy_blocks_find(struct db *db, int64_t source, int64_t last_id, const struct intervals *wanted,
		     void *owner, struct busy_blocks *blocks);
/* Sorts the blocks by their first start. */
void busy_blocks_sort(struct busy_blocks *blocks);
