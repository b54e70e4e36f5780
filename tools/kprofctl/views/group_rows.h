/*
 * Turns groups into rows, and sorts them. With `of_ranges`, rows have a category and self time, and
 * percentages are of self time, so that nested ranges add up to 100.
 */
#pragma once

#include "tools/kprofctl/views/groups.h"
#include "tools/kprofctl/views/metric_columns.h"

/* Adds the fields of the keys, then those of the statistics. */
void group_rows_view(struct view *view, const struct grouping *grouping, bool of_ranges);
/* Adds only the fields of the keys, and none of the statistics. */
void group_rows_view_keys(struct view *view, const struct grouping *grouping, bool of_ranges);
/* Empties the row, and sets the cells of the group's keys, which borrow from the message. */
void group_rows_set_keys(struct row *row, const Kprof__Group *message);

/* Sets the cells of one group's row. They borrow from the groups. */
void group_rows_fill(const struct groups *groups, const struct group *group, bool of_ranges,
		     struct row *row);

/* Appends the group's keys as unescaped text, except those with a GROUP_BIT in `left_out`. */
void group_rows_format_keys(struct buffer *out, const struct group *group,
			    const struct grouping *grouping, unsigned left_out);

/* Compares two groups like strcmp, by the keys that have no GROUP_BIT in `left_out`. */
int group_rows_compare_keys(const struct grouping *grouping, unsigned left_out,
			    const struct group *a, const struct group *b);

struct row_sort {
	enum field field;
	/* If this has a name, it is used instead of the field. */
	struct metric_column_name metric;
};

/*
 * Sets *sort to the column of the view that --sort names. Returns an exit status, and prints any
 * error.
 */
int group_rows_find_sort(const struct view *view, const char *name, struct row_sort *sort);

/*
 * Sorts the groups: descending by a statistic, or ascending by a key. Ties are broken by total
 * time, and then by the keys. Returns an exit status, and prints any error.
 */
int group_rows_sort(struct groups *groups, bool of_ranges, struct row_sort sort);
