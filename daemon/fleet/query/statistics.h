/* The columns in which ClickHouse merges the rollups of a group, and the rollup that they make. */
#pragma once

#include "daemon/fleet/query/reading.h"

/* They borrow from the rows. */
struct merged {
	/* It has no histogram and no metrics, and so needs no release. */
	struct rollup plain;
	struct cursor buckets;
	struct cursor bucket_counts;
	struct cursor metric_names;
	/* Each is a list of ids, and one of values. */
	struct cursor metric_counts[2];
	struct cursor metric_sums[2];
};

/* What follows SELECT. */
extern const char statistics_columns[];

struct merged statistics_take(struct cursor *rows);
/* The caller releases *rollup, also after a failure. -EBADMSG: it does not add up. */
int statistics_to_rollup(struct merged merged, struct rollup *rollup);
