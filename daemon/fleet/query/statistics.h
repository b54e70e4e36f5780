/* The columns in which ClickHouse merges the rollups of a group, and the rollup that they make. */
#pragma once

#include "daemon/fleet/reading/reading.h"
#include "proto/wire/packed_groups.h"

/* The merged statistics of one row. The cursors borrow from the reply. */
struct merged {
	/* It has no histogram and no metrics, and so needs no release. */
	struct rollup plain;
	/* It says what was selected. With no histogram, all records count in the mean's bucket. */
	const Kprof__QueryRequest *request;
	struct cursor buckets;
	struct cursor bucket_counts;
	struct cursor metric_names;
	/* Each is a list of ids, and one of values. The metrics of a request have no ids. */
	struct cursor metric_counts[2];
	struct cursor metric_sums[2];
};

/* Returns -EINVAL unless the request names each of its metrics once, and not too many. */
int statistics_check(struct answer *answer);
/* Selects the merged statistics of a group of rows of kprof.rollups, as far as they are needed. */
void statistics_select(struct select *select, const Kprof__QueryRequest *request);

/* Reads what statistics_select selected. */
struct merged statistics_take(struct result *row, const Kprof__QueryRequest *request);
/* Takes an item for each metric that a request with only_durations names. */
void statistics_list_metrics(struct merged *merged, struct packed_metric *metrics);
/*
 * Builds a rollup, which the caller releases, also after a failure. Returns -EBADMSG if the
 * histogram does not add up to the count.
 */
int statistics_to_rollup(struct merged merged, struct rollup *rollup);
