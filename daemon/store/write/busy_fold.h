/* The part of a fold that updates busy time. Errors stick in store->db. */
#pragma once

#include "daemon/store/write/internal.h"

/* Start it as all zeros, except for `store`. */
struct busy_fold {
	struct store *store;
	/* Blocks up to this one are in the rollups. */
	int64_t folded_block;
	size_t held_records;
	struct fold_track *tracks;
	struct busy_name *names;
};

/* Collects the intervals of a block of GPU records. Blocks must come with rising ids. */
void busy_fold_add(struct busy_fold *fold, int64_t source, int64_t id, const struct block *block);
/* Returns whether it holds so much that it should be written. */
bool busy_fold_is_full(const struct busy_fold *fold);
/* Adds what it holds to the rollups, each with the next change number, and frees it. */
void busy_fold_write(struct busy_fold *fold, int64_t *change);

/* Notes in the source's tracks that a block's records are gone. Call it before the deletion. */
void busy_note_deleted(struct store *store, int64_t block);
