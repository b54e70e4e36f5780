/* Fetches, sorts and formats the rows of `kprofctl steps`: some steps of a process, or single ones.
 */
#pragma once

#include "tools/kprofctl/views/steps.h"
#include "tools/kprofctl/views/view.h"

enum step_rows_unit {
	STEP_ROWS_OF_PROCESSES,
	STEP_ROWS_OF_MINUTES,
	STEP_ROWS_OF_HOURS,
	STEP_ROWS_OF_STEPS,
	/* A row has all steps of a user, and its only key is `uid`. */
	STEP_ROWS_OF_USERS,
};

/* The steps of one process on one GPU. It borrows its texts and its GPU from the replies. */
struct step_row {
	struct job job;
	const char *host;
	const Kprof__Device *gpu;
	struct cell rank;
	struct cell pid;
	struct cell uid;
	const char *found_by;
	/* This is the start of the step, the minute or the hour. */
	struct cell time;
	struct mean_step mean;
	uint64_t max_ns;
	uint64_t percentiles_ns[STATS_PERCENTILE_COUNT];
};

/* It owns its rows and their replies. A zeroed one is empty. */
struct step_rows {
	enum step_rows_unit unit;
	struct step_row *items;
	size_t count;
	size_t capacity;
	/* These are the statistics of all steps together. */
	struct stats all;
	/* This holds the replies and the coverage, also for single steps. */
	struct groups groups;
};

/*
 * Fetches the rows, sorted by process and then by time. The caller releases *rows, also after a
 * failure. Returns an exit status, and prints any error.
 */
int step_rows_fetch(const struct session *session, const struct filter_list *filters,
		    enum step_rows_unit unit, bool exact, struct step_rows *rows);
void step_rows_release(struct step_rows *rows);

/* Compares the processes and GPUs of two rows as strcmp does, by their job first. */
int step_row_compare_processes(const struct step_row *a, const struct step_row *b);

/* Adds the columns of such rows to an empty view. */
void step_rows_view(struct view *view, enum step_rows_unit unit);
/*
 * Sets *column to the index of the view's column that --sort means by `name`. Returns an exit
 * status, and prints any error.
 */
int step_rows_find_sort(const struct view *view, const char *name, size_t *column);
/* Sorts by a column of the view: durations and counts from the largest, all else from the least. */
void step_rows_sort(struct step_rows *rows, const struct view *view, size_t column);
/* Writes one row to the started view. Returns an exit status, and prints any error. */
int step_row_write(struct view *view, const struct step_row *row);
