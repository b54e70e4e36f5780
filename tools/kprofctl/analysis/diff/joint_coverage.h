/* Ends the answer of `diff` with one coverage for both runs. */
#pragma once

#include "tools/kprofctl/analysis/diff/result.h"
#include "tools/kprofctl/output/output.h"

/* Calls output_finish with that coverage. Returns an exit status, and prints any error. */
int joint_coverage_finish(struct output *output, const struct diff_result *result);
