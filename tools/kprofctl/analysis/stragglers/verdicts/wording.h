/* Puts verdicts into words, for the rows of `stragglers` and the evidence of its patterns. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"

/* These are the values of the fields `cause` and `pattern`, and what a table shows for a cause. */
extern const char *const cause_names[CAUSE_COUNT];
extern const char *const cause_titles[CAUSE_COUNT];
extern const char *const pattern_names[PATTERN_KIND_COUNT];

/* Appends each cause of a flagged verdict, and when it held: "slow GPU: its kernels take ...". */
void wording_causes(struct buffer *out, const struct verdict *verdict);

/* Appends sorted ranks with their noun: "rank 3", "ranks 0, 6-7". A long list is cut short. */
void wording_ranks(struct buffer *out, const uint32_t *ranks, size_t count);

/* Returns what to try for a pattern. `cause` matters only for the pattern of one rank. */
const char *wording_advice(enum pattern_kind kind, enum cause cause);

static inline double percent_more(double ratio)
{
	return 100 * (ratio - 1);
}
