/* The rows of an answer about busy time, whichever store their times come from. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/store/read/read_busy.h"

struct track_key {
	int64_t source;
	uint64_t device;
};

struct track {
	struct track_key key;
	struct busy_track stored;
	struct known_source *source;
	const struct known_device *device;
	/* Of its records past the watermark. */
	struct window unfolded_extent;
	struct busy_group *group;
	struct track *next_in_group;
	UT_hash_handle hh;
};

struct busy_group_key {
	const void *gpu;
	const char *host;
	const char *job;
	uint64_t pid;
	uint64_t uid;
	uint64_t rank;
};

/* One row of the answer. */
struct busy_group {
	struct busy_group_key key;
	struct track *tracks;
	bool several_users;
	/* Its records past the watermark. */
	struct interval_set unfolded;
	struct window wall;
	uint64_t ns[BUSY_MEASURE_COUNT];
	UT_hash_handle hh;
};

struct busy_query {
	struct answer *answer;
	bool whole_gpus;
	bool needs_records;
	struct track *tracks;
	struct busy_group *groups;
};

/* Call busy_query_end also if this fails. */
int busy_query_begin(struct busy_query *query, struct answer *answer);
/* Puts a new track in its group. *out is NULL if the track is not selected. */
int busy_query_find_track(struct busy_query *query, struct track_key key, struct track **out);
/* Widens the group's wall time by the track's. The store is as it was at `as_of_ns`. */
void busy_query_add_wall_time(const struct busy_query *query, const struct track *track,
			      uint64_t as_of_ns);
/* Sends the rows unless `rc` is a failure, and releases them. */
int busy_query_end(struct busy_query *query, int rc);
