/* Answers as much of a query's window as possible from summaries, each of which has many hours. */
#pragma once

#include "daemon/query/statistics/groups.h"

/*
 * This must take a summary's rollups of the selected kinds. `source` is one of its sources, all of
 * which are selected and have the same values for the keys in use.
 */
typedef int summary_reader(void *context, struct known_source *source, struct window span,
			   struct cursor entries);

/*
 * Passes the summaries that can stand for their hours to `read`, and does the work of
 * coverage_scan. It notes their spans in the coverage, and plan_run then passes over those. The
 * answer's snapshot must be open.
 */
int summaries_read(const struct groups *groups, summary_reader *read, void *context);
