/* The part of a fold that updates busy time. Errors stick in store->db. */
#pragma once

#include "daemon/store/fold/name_cache.h"

/* Start it as all zeros, except for `store` and `names`, which it borrows. */
struct busy_fold {
	struct store *store;
	struct name_cache *names;
	/* The rollups have the blocks up to this one already. */
	int64_t last_old_block;
	size_t record_count;
	struct fold_track *tracks;
	/* These are the tracks of the last write, which have no intervals any more. */
	struct fold_track *written;
};

/* Collects the intervals of GPU records of one device, from the stored block with this id. */
void busy_fold_add(struct busy_fold *fold, int64_t source, int64_t id, const struct block *block,
		   struct extent extent);
/* Returns whether it holds so much that it should be written. */
bool busy_fold_is_full(const struct busy_fold *fold);
/* Adds what it holds to the rollups, each with the next change number, and empties it. */
void busy_fold_write(struct busy_fold *fold, int64_t *change);
void busy_fold_release(struct busy_fold *fold);
