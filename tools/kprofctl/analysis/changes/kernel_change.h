/* Splits the change in a step's kernel time into what is speed and what is work. */
#pragma once

#include "tools/kprofctl/analysis/diff/pairing.h"

/* Times are for one step, and leave out communication, whose kernels mostly wait. */
struct kernel_change {
	double before_ns;
	/* This is the earlier calls at their later speed, less what they took. */
	double speed_ns;
	/* This is the rest of the change: more or fewer calls, other kernels, other shapes. */
	double work_ns;
	/* This kernel's speed made most of the change. It is NULL if no kernel is on both sides. */
	const Kprof__Kernel *top;
	double top_before_ns;
	double top_speed_ns;
};

/*
 * Compares two sides that are grouped by kernel, or by kernel and shape, and had that many steps.
 * `rose` says whether the step got longer. It sorts the groups, and the result borrows from them.
 */
struct kernel_change kernel_change_of(struct groups kernels[SIDE_COUNT],
				      const double steps[SIDE_COUNT], bool rose);
