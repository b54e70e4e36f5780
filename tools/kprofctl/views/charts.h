/* Draws charts under a table, with block characters in a UTF-8 locale and otherwise ASCII. */
#pragma once

#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/views/groups.h"

/*
 * Stores the buckets that are not empty in `bins`, shortest first, with their bounds clamped to the
 * minimum and the maximum. Returns their number.
 */
size_t charts_bins(const struct stats *stats, struct bin bins[HISTOGRAM_BUCKETS]);

/* Draws a histogram for each row written so far. Row i must be that of group i. */
void charts_draw_histograms(struct output *output, const struct groups *groups);

/*
 * Draws the total and the average over time for the largest series. It draws nothing unless the
 * groups are by minute or hour.
 */
void charts_draw_sparklines(struct output *output, const struct groups *groups);
