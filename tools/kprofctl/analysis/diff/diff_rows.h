/* Prints the answer of `diff`: its verdict, its rows, its summary, and the coverage of both sides.
 */
#pragma once

#include "tools/kprofctl/analysis/diff/result.h"

/* Writes the answer to stdout, with `limit` rows. Returns an exit status, and prints any error. */
int diff_rows_write(const struct diff_result *result, enum format format, uint64_t limit);
