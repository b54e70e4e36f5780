/* Statistics, grouped by some of the keys of proto/model/group_keys.h. */
#pragma once

#include "daemon/query/block_filter.h"
#include "proto/model/group_keys.h"

/* What is known of a record, or of all the records of a rollup. NULL or VALUE_UNKNOWN where nothing
 * is. */
struct group_values {
	struct known_source *source;
	struct known_name *name;
	const struct known_device *device;
	const struct shape *shape;
	uint64_t stream;
	uint64_t graph;
	const struct known_name *range;
	uint64_t minute_ns;
	uint64_t hour_ns;
};

struct groups {
	struct answer *answer;
	/* GROUP_BIT of each key. */
	unsigned keys;
	/* Keep every duration, for exact percentiles. */
	bool exact;
	/* Rollups cannot answer the request. */
	bool needs_records;
	struct group *table;
};

/* Sets it up for the answer's query. -EINVAL: a key is not known. */
int groups_begin(struct groups *groups, struct answer *answer);
int groups_add_rollup(struct groups *groups, const struct group_values *traits,
		      const struct rollup *rollup);
/* `ranges` is NULL, or has one for each selected row. */
int groups_add_block(struct groups *groups, const struct filtered_block *filtered,
		     const struct known_name *const *ranges);
/* Also completes the coverage. */
int groups_send(struct groups *groups);
void groups_release(struct groups *groups);
