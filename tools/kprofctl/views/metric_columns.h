/* Adds three columns to an answer for each metric: its total, its average and its count. */
#pragma once

#include "tools/kprofctl/views/groups.h"
#include "tools/kprofctl/views/view.h"

#define METRIC_COLUMNS_MAX_METRICS 200

enum metric_part {
	METRIC_TOTAL,
	METRIC_AVERAGE,
	METRIC_COUNT, /* of the records that have a value */
	METRIC_PART_COUNT
};

struct metric_column_name {
	const char *name;
	enum metric_part part;
};

/*
 * Parses a key such as "metric_totals.cycles" into *column, which borrows from the key. Returns
 * false if the key names no total or average of a metric.
 */
bool metric_columns_parse(const char *key, struct metric_column_name *column);

/* Returns the column's cell, which is unknown if the statistics lack that metric. */
struct cell metric_columns_cell(const struct stats *stats, struct metric_column_name column);

/* Holds one answer's metric columns. It borrows the groups' names, and starts zeroed. */
struct metric_columns {
	const char *names[METRIC_COLUMNS_MAX_METRICS]; /* in order */
	size_t count;
	bool overflowed; /* the groups have more */
	size_t column_count;
	struct metric_column_name columns[VIEW_MAX_EXTRA_COLUMNS];
	char *titles[VIEW_MAX_EXTRA_COLUMNS];
	struct cell cells[VIEW_MAX_EXTRA_COLUMNS];
};

/*
 * Adds the columns of the groups' metrics to the view. The caller releases *metrics after the view,
 * also after a failure. Returns an exit status, and prints any error.
 */
int metric_columns_add(struct metric_columns *metrics, const struct groups *groups,
		       struct view *view);

/* Returns the cells for row->extra. They are valid until the next call. */
const struct cell *metric_columns_fill(struct metric_columns *metrics, const struct stats *stats);
/* Says under a table which totals leave calls out, and on stderr if metrics were left out. */
void metric_columns_remark(const struct metric_columns *metrics, const struct groups *groups,
			   struct output *output);
void metric_columns_release(struct metric_columns *metrics);
