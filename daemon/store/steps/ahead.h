/*
 * Holds what lets a running job be searched ahead, before its records have waited for late ones:
 * its newest blocks, and the results. All of it only saves time, so it can go at any time.
 */
#pragma once

#include "daemon/steps/finder.h"
#include "daemon/store/steps/packed_records.h"
#include "daemon/store/write/internal.h"

/* A stored block of one device's GPU records. */
struct recent_block {
	int64_t id;
	struct extent extent;
	size_t bytes;
	struct packed_records *records;
	/* For each shape, this has an index into the names. */
	uint32_t *shape_names;
	size_t shape_count;
	size_t name_count;
	struct recent_block *prev, *next;
	struct block_name names[];
};

/* What the search of one timeline gave. It owns its steps and its buffer. */
struct early_result {
	struct time_span span;
	/* No block that ends before this time was needed. */
	uint64_t needs_from_ns;
	/* This is a hash of the finder before the search, and of the source's notes in the span. */
	uint64_t inputs;
	struct found_steps found;
	/* These are the finder after the search, and the end of its next timeline. */
	struct buffer finder;
	uint64_t until_ns;
	uint64_t due_ns;
	struct early_result *prev, *next;
};

struct ahead_track {
	int64_t source;
	uint64_t device;
	/* Its records have been taken from the first of these times to the second. */
	uint64_t since_ns;
	uint64_t newest_ns;
	/* A timeline is searched once a record starts this long after it. */
	uint64_t lag_ns;
	/* The next timeline to search ahead begins and ends at about these times. */
	struct time_span next_span;
	/* A block last came at this time, by the store's clock. */
	uint64_t arrival_ns;
	struct recent_block *blocks;
	size_t block_bytes;
	/* These are consecutive timelines, from the next one that is to be stored on. */
	struct early_result *results;
	struct ahead_track *prev, *next;
};

/* Returns the list of tracks, after forgetting them if the file may have changed unseen. */
struct ahead_track *ahead_tracks(struct store *store);
/* Returns the track, or NULL if nothing of it is held. */
struct ahead_track *ahead_find_track(struct store *store, int64_t source, uint64_t device);
void ahead_remove_track(struct store *store, struct ahead_track *track);
/* Returns the block, or NULL if it is not held. The track may be NULL. */
const struct recent_block *ahead_find_block(const struct ahead_track *track, int64_t id);

/* Returns the time up to which the track may be searched, which is 0 if it may not be. */
uint64_t ahead_horizon_ns(const struct store *store, const struct ahead_track *track);
/* Returns whether the track has blocks, and its next timeline is likely to end by that time. */
bool ahead_is_due(const struct store *store, const struct ahead_track *track);
/* Sets the span of the track's next timeline, and frees the blocks that end before it. */
void ahead_move_on(struct store *store, struct ahead_track *track, struct time_span next_span);
/* Ends the searching ahead of a track, and the taking of its blocks. */
void ahead_give_up(struct ahead_track *track);

/* Appends an allocated result, which the track then owns. */
void ahead_add_result(struct store *store, struct ahead_track *track, struct early_result *result);
/* Frees the first result, whose steps were stored. */
void ahead_finish_result(struct store *store, struct ahead_track *track);
/* Frees a result that has proved wrong and all after it, and has the track wait longer. */
void ahead_reject_results(struct store *store, struct ahead_track *track,
			  struct early_result *first);
/* Frees the tracks that have long been silent. Call it after each search. */
void ahead_trim(struct store *store);
