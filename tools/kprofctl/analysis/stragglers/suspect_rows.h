/* Prints the answer of `stragglers`: a row for each rank or GPU, and why it was flagged. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/stragglers.h"
#include "tools/kprofctl/output/output.h"

/*
 * Writes the first `limit` suspects to stdout, and then the explanations and the coverage.
 * Returns an exit status, and prints any error.
 */
int suspect_rows_write(const struct stragglers *found, uint64_t limit, enum format format);
