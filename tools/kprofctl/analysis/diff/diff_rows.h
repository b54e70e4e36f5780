/* Prints the answer of `diff`: its rows, its summary, and the coverage of both sides. */
#pragma once

#include "tools/kprofctl/analysis/diff/comparison.h"

extern const char *const side_names[SIDE_COUNT];

struct diff_sides {
	struct groups kernels[SIDE_COUNT];
	struct groups gpus[SIDE_COUNT];
};

/*
 * Writes the first `limit` changes to stdout, and then the summary and the coverage. Returns an
 * exit status, and prints any error.
 */
int diff_rows_write(const struct comparison *comparison, const struct diff_sides *sides,
		    enum format format, uint64_t limit);
