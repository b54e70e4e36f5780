/*
 * Holds what lets a running job be searched ahead, before its records have waited for late ones:
 * its newest records, and the results. All of it only saves time, so it can go at any time.
 */
#pragma once

#include "daemon/steps/finder.h"
#include "daemon/store/steps/gpu_reader.h"
#include "daemon/store/steps/host_blocks.h"

/* What the search of one timeline gave. It owns its steps and its buffer. */
struct early_result {
	struct time_span span;
	/* No block that ends before this time was needed. */
	uint64_t needs_from_ns;
	/* The host's part of the timeline began at this time. */
	uint64_t host_from_ns;
	/* These are hashes of the finder before and after the search, and of the source's notes. */
	uint64_t finder_before;
	uint64_t finder_after;
	uint64_t notes;
	struct found_steps found;
	/* This is the finder after the search, and its time. */
	struct buffer finder;
	uint64_t until_ns;
	struct early_result *prev, *next;
};

/* The next timeline of a track ends at the earlier of these two limits. */
struct next_timeline {
	uint64_t until_ns;
	size_t max_records;
};

/* Its first record starts at first_ns. */
static inline struct next_timeline next_timeline_of(const struct finder *finder, uint64_t first_ns)
{
	return (struct next_timeline){finder_next_span(finder, first_ns).until_ns,
				      finder_max_records(finder)};
}

struct ahead_track {
	int64_t source;
	uint64_t device;
	/* This is the latest start among its records. */
	uint64_t newest_ns;
	/* A timeline is searched once a record starts this long after it. */
	uint64_t lag_ns;
	struct next_timeline next_timeline;
	/* At least about this many of its records have yet to be searched. */
	size_t unsearched;
	/* A block last came at this time, by the store's clock. */
	uint64_t arrival_ns;
	/* These two are empty unless the reader follows the track. */
	struct gpu_reader reader;
	struct host_blocks host;
	/* The reader is to begin following, once the stored blocks have been searched ahead. */
	bool catches_up;
	/* These are consecutive timelines, from the next one that is to be stored on. */
	struct early_result *results;
	struct ahead_track *prev, *next;
};

/* Returns the list of tracks, after forgetting them if the file may have changed unseen. */
struct ahead_track *ahead_tracks(struct store *store);
/* Returns the track, or NULL if nothing of it is held. */
struct ahead_track *ahead_find_track(struct store *store, int64_t source, uint64_t device);
void ahead_remove_track(struct store *store, struct ahead_track *track);

/* Returns the time up to which the track may be searched, which is 0 if it may not be. */
uint64_t ahead_horizon_ns(const struct store *store, const struct ahead_track *track);
/* Returns whether the track is followed, and its next timeline is likely to end by that time. */
bool ahead_is_due(struct ahead_track *track, uint64_t horizon_ns);
/* Returns whether the track is to catch up to that time now, and there is room to follow it. */
bool ahead_may_catch_up(const struct store *store, const struct ahead_track *track,
			uint64_t horizon_ns);
/* Notes where the search of a track has come to, and frees what is no longer needed. */
void ahead_move_on(struct ahead_track *track, const struct finder *finder, uint64_t host_from_ns);
/* Notes where the search of the stored blocks has come to, which has passed all results. */
void ahead_note_stored(const struct store *store, struct ahead_track *track,
		       const struct finder *finder);
/* Frees the track's records, and takes no more of them. Its results still hold. */
void ahead_stop_following(struct ahead_track *track);

/* Appends an allocated result, which the track then owns. */
void ahead_add_result(struct store *store, struct ahead_track *track, struct early_result *result);
/* Frees the first result, whose steps were stored. */
void ahead_finish_result(struct store *store, struct ahead_track *track);
/* Frees a result that has proved wrong and all after it, and has the track wait longer. */
void ahead_reject_results(struct store *store, struct ahead_track *track,
			  struct early_result *first);
/* Has the next search come at once if that would free much memory of the source. */
void ahead_note_goodbye(struct store *store, int64_t source);
/* Frees the tracks that have long been silent. Call it after each search. */
void ahead_trim(struct store *store);
