/* Statistics, grouped by some of the keys of proto/model/group_keys.h. */
#pragma once

#include "daemon/query/block_filter.h"
#include "daemon/query/scan/subtotals.h"
#include "daemon/query/statistics/group_packer.h"

struct groups {
	struct answer *answer;
	/* This has the GROUP_BIT of each key in use. */
	unsigned keys;
	/* Every duration is kept, for exact percentiles. */
	bool exact;
	/* Rollups cannot answer the request. */
	bool needs_records;
	/* Nor can subtotals of blocks stand for their records. */
	bool needs_each_record;
	/* If this is not 0, the key of minutes or of hours stands for intervals of this length. */
	uint64_t interval_ns;
	struct group *table;
	/* The groups are sent packed, and so without histograms. */
	bool packs;
	struct group_packer packer;
	/* This is the sum over the groups that are complete. */
	uint64_t total_ns;
};

/* Sets up *groups for the answer's query. Returns -EINVAL if a key is not known. */
int groups_begin(struct groups *groups, struct answer *answer);
/* Returns what records must agree in, for the answer's filters and keys to treat them alike. */
struct split groups_split(const struct groups *groups);
/* Adds a rollup to the group that `facts` belong to. */
int groups_add_rollup(struct groups *groups, const struct group_values *facts,
		      const struct rollup *rollup);
/*
 * Adds a rollup that is all of its group, which spares the table. `packs` must be set, and
 * `metrics` has those of the request. *other_keys is VALUE_UNKNOWN, or what an earlier call left
 * there for facts that differ only in GROUPS_OF_WORK.
 */
int groups_add_whole_group(struct groups *groups, const struct group_values *facts,
			   const struct rollup *rollup, const struct packed_metric *metrics,
			   uint64_t *other_keys);
/* Adds the selected rows of a block. `ranges` is NULL, or has the range of each of those rows. */
int groups_add_block(struct groups *groups, const struct filtered_block *filtered,
		     const struct known_name *const *ranges);
/* Adds to the intervals the time that a block's records ran on after the window's start. */
int groups_add_earlier_block(struct groups *groups, const struct filtered_block *filtered,
			     const struct known_name *const *ranges);
/* Sends the groups, and adds their times to the coverage. The answer's snapshot must be closed. */
int groups_send(struct groups *groups);
void groups_release(struct groups *groups);
