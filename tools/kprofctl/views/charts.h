/* Drawings under a table. They use block characters in a UTF-8 locale, and otherwise ASCII. */
#pragma once

#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/views/groups.h"

/* The buckets that are not empty, in order, cut to the min and max. Gives their number. */
size_t charts_bins(const struct stats *stats, struct bin bins[HISTOGRAM_BUCKETS]);

/* One for each row that the output has had; these are the first of the groups. */
void charts_draw_histograms(struct output *output, const struct groups *groups);
/* Total and average over time, for the largest series. Nothing unless grouped by time. */
void charts_draw_sparklines(struct output *output, const struct groups *groups);
