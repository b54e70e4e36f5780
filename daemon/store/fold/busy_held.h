/* What the fold holds of busy time in one round, from one write to the next. */
#pragma once

#include "daemon/store/busy/busy_sums.h"
#include "daemon/store/fold/busy_fold.h"
#include "proto/util/hash.h"

struct fold_track_key {
	int64_t source;
	uint64_t device;
};

/* A track that has new records, or that shares its GPU with one that has. */
struct fold_track {
	struct fold_track_key key;
	uint32_t uid;
	/* It is NULL if the device has no UUID, and then no other track shares the GPU. */
	char *uuid;
	struct window extent;
	struct window left_out;
	struct interval_set added;
	/* These stand for the intervals that were taken out of `added`. */
	struct busy_sums sums;
	/* Its sums have proved wrong, so it makes none in this many rounds. */
	unsigned rounds_without_sums;
	/* Its new records are in the blocks from the first of these ids to the second. */
	int64_t first_block;
	int64_t last_block;
	struct interval_set old;
	/* At these times it has old records that cannot be read. */
	struct intervals unknown;
	bool described;
	bool taken;
	struct fold_track *next_on_gpu;
	UT_hash_handle hh;
};

/* Returns the track, which is added if need be, or NULL after a failure. */
struct fold_track *busy_find_track(struct busy_fold *fold, struct fold_track_key key);
/* Adds a stored block's records on one device, cut to `within`. Returns false if it is damaged. */
bool busy_read_block(struct busy_fold *fold, int64_t id, uint64_t device, struct window within,
		     struct interval_set *set);
/*
 * Replaces the track's sums with their intervals, unless nothing else on the GPU can overlap them.
 * All tracks must be described.
 */
void busy_check_sums(struct busy_fold *fold, struct fold_track *track);
/* Empties the fold once it is written. */
void busy_end_round(struct busy_fold *fold);
