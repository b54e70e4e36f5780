/* Finds the patterns in a job's verdicts and steps, and what each of them costs. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/job_window.h"

/*
 * Adds one pattern for the flagged ranks among those that `chosen` marks, if there are any.
 * `job_ns` is the time of all ranks in the user's whole window. Returns 0 or -ENOMEM.
 */
int patterns_add_ranks(struct patterns *patterns, const struct job_window *window,
		       const bool *chosen, double job_ns);

/*
 * Adds the patterns of a group with more work and of a different rank each time, if the job has
 * them, and marks their ranks' verdicts. Only the ranks that `steady` marks count for the second.
 * `latest` may be empty. Returns 0 or -ENOMEM.
 */
int patterns_add_uneven(struct patterns *patterns, const struct job_window *window,
			const bool *steady, const struct pace_series *latest);

/* Sorts the patterns by their loss, largest first. */
void patterns_sort(struct patterns *patterns);
void patterns_release(struct patterns *patterns);
