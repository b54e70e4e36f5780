/* The part of a fold that updates busy time. Errors stick in store->db. */
#pragma once

#include "daemon/store/fold/name_cache.h"

/* Start it as all zeros, except for `store` and `names`, which it borrows. */
struct busy_fold {
	struct store *store;
	struct name_cache *names;
	size_t held_records;
	struct fold_track *tracks;
};

/* Collects the intervals of a block of GPU records. */
void busy_fold_add(struct busy_fold *fold, int64_t source, const struct block *block);
/* Returns whether it holds so much that it should be written. */
bool busy_fold_is_full(const struct busy_fold *fold);
/*
 * Adds what it holds to the rollups, each with the next change number, and frees it. The rollups
 * have the blocks up to last_old_block already.
 */
void busy_fold_write(struct busy_fold *fold, int64_t last_old_block, int64_t *change);
void busy_fold_release(struct busy_fold *fold);
