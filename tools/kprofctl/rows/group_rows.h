/* Groups as rows: their columns, their order, and the answer that they make. */
#pragma once

#include "tools/kprofctl/rows/groups.h"
#include "tools/kprofctl/rows/view.h"

/* Adds the fields of the keys, then those of the statistics. */
void group_rows_view(struct view *view, const struct grouping *grouping);
/* The row borrows from the groups. */
void group_rows_fill(const struct groups *groups, const struct group *group, struct row *row);

/* The field of the view that --sort names, or for NULL the usual one. Reports. */
int group_rows_find_order(const struct view *view, const char *name, enum field *order);
/* Statistics go from the largest down, keys upwards. Ties go by total, then by keys. Reports. */
int group_rows_sort(struct groups *groups, enum field order);

/* Gives a started view the first `limit` rows, the totals and the coverage. Reports. */
int group_rows_write(struct view *view, const struct groups *groups, uint64_t limit);
