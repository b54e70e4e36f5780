/*
 * The rows of an answer about busy time, whichever store their times come from.
 * busy.c explains tracks and groups.
 */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/store/read/read_busy.h"

struct track_key {
	int64_t source;
	uint64_t device;
};

/* One selected device of one selected source. */
struct track {
	struct track_key key;
	struct busy_track stored;
	struct known_source *source;
	const struct known_device *device;
	/* Its records past the watermark lie within this window. */
	struct window unfolded_extent;
	/* If it has records that lie ahead, this is the end of the last one that does not. */
	uint64_t true_end_ns;
	/* If it is not 0, its records before this time are left out of the wall time. */
	uint64_t true_start_ns;
	/* The fleet has its records up to this time. A node does not set it. */
	uint64_t complete_ns;
	struct busy_group *group;
	struct track *next_in_group;
	UT_hash_handle hh;
};

struct busy_group_key {
	const void *gpu;
	const char *host;
	const void *job;
	uint64_t pid;
	uint64_t uid;
	uint64_t rank;
};

/* A group's busy time in one minute or hour. */
struct busy_interval {
	struct window period;
	uint64_t ns[BUSY_MEASURE_COUNT];
	UT_hash_handle hh;
};

/* One row of the answer, or with an interval, one row for each interval of its wall time. */
struct busy_group {
	struct busy_group_key key;
	struct track *tracks;
	bool several_users;
	/* These are the intervals of its records past the watermark. */
	struct interval_set unfolded;
	/* The GPU was either busy or idle during this time. */
	struct window wall;
	/* A track has records that lie ahead, so nothing after `wall` counts. */
	bool has_ahead;
	uint64_t ns[BUSY_MEASURE_COUNT];
	/* With an interval, the times are here instead. An idle interval may have no entry. */
	struct busy_interval *intervals;
	uint64_t interval_ns;
	UT_hash_handle hh;
};

struct busy_query {
	struct answer *answer;
	/* A row is a GPU, and not a process on a GPU. */
	bool whole_gpus;
	/* This is a minute or an hour if rows are split into such intervals, and else 0. */
	uint64_t interval_ns;
	/* A filter selects only some records, so rollups cannot give the answer. */
	bool needs_records;
	struct track *tracks;
	struct busy_group *groups;
};

/*
 * Sets up *query for the answer's request. Returns -EINVAL if that asks for records of the host.
 * Call busy_query_end afterwards, even if this fails.
 */
int busy_query_begin(struct busy_query *query, struct answer *answer);
/* Counts the rows' times from a node's open snapshot. The context is the struct busy_query. */
int busy_query_gather(struct answer *answer, void *context);
/* Finds a track, or adds it to its group if it is new. Sets *out to NULL if it is not selected. */
int busy_query_find_track(struct busy_query *query, struct track_key key, struct track **out);
/*
 * Sets *ns to the group's times in the interval that holds a minute or an hour, or to its times in
 * all if rows are not split. An hour is never split into minutes. Returns 0 or an error.
 */
int busy_group_times_in(struct answer *answer, struct busy_group *group, struct window period,
			uint64_t **ns);
/* Returns the group's interval that holds that time, or all of time if rows are not split. */
struct window busy_group_interval_at(const struct busy_group *group, uint64_t time_ns);
/*
 * Returns the time from which on the track's records lie ahead, or 0 if there are none to leave
 * out. If it is not 0, set track->true_end_ns before adding the wall time.
 */
uint64_t busy_query_horizon_ns(const struct busy_query *query, const struct track *track);
/* Returns the part of a window in which the group's records count. Its wall time must be known. */
struct window busy_group_clip(const struct busy_group *group, struct window window);
/* Widens the group's wall time by the track's. The store is as it was at `as_of_ns`. */
void busy_query_add_wall_time(const struct busy_query *query, const struct track *track,
			      uint64_t as_of_ns);
/*
 * Sends the rows unless `rc` is an error, and releases them. Returns `rc` or an error of its own.
 */
int busy_query_end(struct busy_query *query, int rc);
