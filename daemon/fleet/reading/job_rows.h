/*
 * Keeps a question about some jobs to their rows. Their rollups are read from the copy that is
 * sorted by job, once that is complete. The other tables are read only for the jobs' hours.
 */
#pragma once

#include "daemon/fleet/reading/reading.h"

/* Looks up the selected jobs, if the selection names any. */
int job_rows_plan(struct reading *reading);
/* Sets reading->reads_copy. Call it after both plans, and before any statement on rollups. */
int job_rows_choose_table(struct reading *reading);

/* Appends the FROM clause of a statement on rollups. */
void job_rows_add_from(struct reading *reading);
/* Appends its WHERE clause, which keeps the selected sources, GPUs and times. */
void job_rows_add_where(struct reading *reading);
/* Appends the part of that clause that keeps the selected sources and GPUs, beginning with AND. */
void job_rows_add_owners(struct reading *reading);
/* Returns whether the copy is read, and has enough of the jobs' kernels to be worth more care. */
bool job_rows_are_many(const struct reading *reading);
/*
 * May turn a complete statement whose groups each have one kernel into several, for ranges of
 * kernels, which an old server then runs on several threads. Its WHERE clause ends at `where_end`.
 */
void job_rows_split_by_kernel(struct reading *reading, size_t where_end);
/* Appends FROM and WHERE for the selected sources' rows of "periods" or "busy". AND may follow. */
void job_rows_add_table(struct reading *reading, const char *table);
/* Appends FROM and WHERE for the selected sources themselves, with or without a plan. AND may
 * follow. */
void job_rows_add_sources(struct reading *reading);
