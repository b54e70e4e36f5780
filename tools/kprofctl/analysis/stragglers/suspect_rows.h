/* Prints the answer of `stragglers`: a row for each rank or GPU, and why it was flagged. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/suspects.h"
#include "tools/kprofctl/output/output.h"

/* Holds the flags of one `stragglers` command, the data that it fetched, and the result. */
struct straggler_analysis {
	bool by_gpu;
	double threshold_percent;
	uint64_t limit;
	struct groups groups;
	struct busy_times times;
	struct suspects suspects;
};

/*
 * Writes the first `limit` suspects to stdout, and then the explanations and the coverage.
 * Returns an exit status, and prints any error.
 */
int suspect_rows_write(const struct straggler_analysis *analysis, enum format format);
