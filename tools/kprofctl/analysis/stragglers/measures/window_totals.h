/* Compares all ranks of one job on their totals over the whole window, which needs no steps. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/kernel_ratios.h"
#include "tools/kprofctl/analysis/stragglers/measures/step_series.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"
#include "tools/kprofctl/views/busy.h"

/* A rank with no other symptom is late only if its wait / the typical wait is below this. */
#define TOTALS_LATE_WAIT_RATIO 0.75

/*
 * Fills a suspect for each member, and its time in the window as if that were one step. The
 * verdicts are provisional: they know nothing of peers, and give slower kernels as CAUSE_KERNEL.
 * `ratios` compare the kernels of all members. Returns 0 or -ENOMEM.
 */
int totals_judge(const struct members *members, const struct kernel_ratios *ratios,
		 const struct busy_times *times, double threshold, struct suspect *suspects,
		 struct step_time *totals);
