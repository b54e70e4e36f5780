/* Judges the ranks of one job: over the whole window, and within each slowdown that it finds. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"

/*
 * Sets a suspect for each rank that has kernels in `compared`, and *count to their number, and adds
 * the job's patterns. `compared` may be only some of the job's kernels, and steps are then not
 * used. Returns an exit status, and prints any error.
 */
int jobs_judge(const struct inquiry *inquiry, const struct kernel_sums *compared, struct job job,
	       struct suspect *suspects, size_t *count, struct patterns *patterns);
