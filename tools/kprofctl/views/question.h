/* Asks for grouped statistics and prints them. The commands query, ranges, top and run use it. */
#pragma once

#include "tools/kprofctl/views/group_rows.h"

/* A command that calls question_ask must number its flags like this. */
enum question_flag {
	QUESTION_BY,
	QUESTION_SORT,
	QUESTION_LIMIT,
	QUESTION_EXACT,
	QUESTION_HISTOGRAM,
};

/* clang-format off */
#define QUESTION_LIMIT_FLAG \
	{"limit", "N", "at most N rows, or all (default: all, but 30 on a terminal)"}
#define QUESTION_EXACT_FLAG \
	{"exact", NULL, "exact percentiles, from the records; otherwise within 1.1%"}
#define QUESTION_HISTOGRAM_FLAG \
	{"histogram", NULL, "draw how the durations of each row are distributed"}
/* clang-format on */

struct question {
	struct grouping grouping;
	bool of_ranges;
	/* This is set if --kind selects anything other than kernels. */
	bool of_others;
	struct row_sort sort;
	uint64_t limit;
	bool histogram;
	/* If this is set, only the totals and what is missing are printed under the table. */
	bool brief;
	/* If these kernels are given, the answer warns of their time that is of unknown class. */
	const struct answer *kernels;
};

/* Returns a question with no limit on rows, and with the default sort for its grouping. */
struct question question_of(const struct filter_list *filters, struct grouping grouping);

/*
 * Sorts the groups and writes the whole answer to `stream`. `width` comes from output_width.
 * Returns an exit status, and prints any error.
 */
int question_show(const struct question *question, struct groups *groups, enum format format,
		  FILE *stream, size_t width);

/*
 * Runs a whole command: reads its flags, fetches the groups and prints them. It uses `filters`
 * instead of the invocation's, and groups by `first_keys` before those of --by. Returns an exit
 * status, and prints any error.
 */
int question_ask(const struct invocation *invocation, const struct filter_list *filters,
		 struct grouping first_keys);
