/* A question for grouped statistics, and its answer: what query, ranges, top and run share. */
#pragma once

#include "tools/kprofctl/views/group_rows.h"

/* The flags of a command that calls question_ask. */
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
	bool of_others; /* of anything but kernels alone */
	struct row_sort sort;
	uint64_t limit;
	bool histogram;
	/* Of what stands under a table, only the totals and what is missing. */
	bool brief;
};

/* All rows, in the usual order. */
struct question question_of(const struct filter_list *filters, struct grouping grouping);
/* Sorts the groups and writes the whole answer. `width` is as from output_width. Reports. */
int question_show(const struct question *question, struct groups *groups, enum format format,
		  FILE *stream, size_t width);
/* All of a command's work, with these filters for its own, and these keys before --by. Reports. */
int question_ask(const struct invocation *invocation, const struct filter_list *filters,
		 struct grouping first_keys);
