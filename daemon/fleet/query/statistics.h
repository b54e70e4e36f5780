/* The columns in which ClickHouse merges the rollups of a group, and the rollup that they make. */
#pragma once

#include "daemon/fleet/query/reading.h"

/* The merged statistics of one row. The cursors borrow from the reply. */
struct merged {
	/* It has no histogram and no metrics, and so needs no release. */
	struct rollup plain;
	/* If this is unset, all records count in the bucket of their mean. */
	bool has_histogram;
	struct cursor buckets;
	struct cursor bucket_counts;
	struct cursor metric_names;
	/* Each is a list of ids, and one of values. */
	struct cursor metric_counts[2];
	struct cursor metric_sums[2];
};

/* Selects the merged statistics of a group of rows of kprof.rollups. */
void statistics_select(struct select *select, bool histograms);

/* Reads what statistics_select selected. */
struct merged statistics_take(struct result *row, bool histograms);
/*
 * Builds a rollup, which the caller releases, also after a failure. Returns -EBADMSG if the
 * histogram does not add up to the count.
 */
int statistics_to_rollup(struct merged merged, struct rollup *rollup);
