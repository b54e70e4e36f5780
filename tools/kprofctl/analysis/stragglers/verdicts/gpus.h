/* Compares each GPU with others of its model that did the same work, across all of its jobs. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"

/*
 * Sets a suspect for each GPU that has kernels in `compared`, and *count to their number. Returns
 * an exit status, and prints any error.
 */
int gpus_judge(const struct inquiry *inquiry, const struct kernel_sums *compared,
	       struct suspect *suspects, size_t *count);
