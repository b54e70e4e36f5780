/*
 * Groups as rows: their columns and their order. Where they are `of_ranges`, rows have a category
 * and self time, and percentages are of self time, so that nested ranges add up to 100.
 */
#pragma once

#include "tools/kprofctl/views/groups.h"
#include "tools/kprofctl/views/metric_columns.h"

/* Adds the fields of the keys, then those of the statistics. */
void group_rows_view(struct view *view, const struct grouping *grouping, bool of_ranges);
/* The row borrows from the groups. */
void group_rows_fill(const struct groups *groups, const struct group *group, bool of_ranges,
		     struct row *row);

/* These two skip the keys whose GROUP_BIT is in `left_out`. The text is not escaped. */
void group_rows_format_keys(struct buffer *out, const struct group *group,
			    const struct grouping *grouping, unsigned left_out);
int group_rows_compare_keys(const struct grouping *grouping, unsigned left_out,
			    const struct group *a, const struct group *b);

struct row_sort {
	enum field field;
	struct metric_column_name metric; /* in place of the field, if it has a name */
};

/* The column of the view that --sort names. Reports. */
int group_rows_find_sort(const struct view *view, const char *name, struct row_sort *sort);
/* Statistics go from the largest down, keys upwards. Ties go by total, then by keys. Reports. */
int group_rows_sort(struct groups *groups, bool of_ranges, struct row_sort sort);
