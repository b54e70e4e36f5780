/* Compares the durations of each member's kernels with those of its peers. */
#pragma once

#include <math.h>

#include "tools/kprofctl/analysis/stragglers/measures/members.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"

/* Holds a member's time in some kernels, and what the same calls take on a typical peer. */
struct spent {
	double own_ns;
	double typical_ns;
};

static inline double spent_ratio(struct spent spent)
{
	return spent.typical_ns > 0 ? spent.own_ns / spent.typical_ns : NAN;
}

/* The result for one member. But for all_compute_ns, it covers only kernels that a peer has too. */
struct kernel_ratios {
	struct spent compute;
	struct spent gemms;
	struct spent waiting;
	double all_compute_ns;
	/* This is the part of compute.own_ns from calls whose grid is known. */
	double shaped_ns;
	/* This is the part of compute.typical_ns from kernels in which it is slower. */
	double slower_ns;
	/* This is the sum of each kernel's typical time, multiplied by its squared ratio. */
	double squares_ns;
	/* This is the standard error of compute.own_ns, if the kernels vary together. */
	double error_ns;
	uint64_t shared_kernels;
	uint64_t compute_kernels;
	uint64_t slower_kernels;
	/* This kernel lost it the most time. It is NULL if none is slower. */
	const Kprof__Kernel *worst_kernel;
	double worst_ratio;
	double worst_excess_ns;
	/* This is its number of calls, divided by that of a typical peer. */
	double progress;
};

/*
 * Fills one item of `ratios` for each member. Samples that have shapes are compared shape by shape.
 * A kernel is slower if it is over half of `threshold`. Returns 0 or -ENOMEM.
 */
int kernel_ratios_find(const struct members *members, const struct samples *samples,
		       double threshold, struct kernel_ratios *ratios);

/* Returns whether most of the member's compute time is in kernels that a peer has too. */
bool kernel_ratios_are_comparable(const struct kernel_ratios *ratios);

/* Returns whether the grids of most of the compared calls are known. */
bool kernel_ratios_have_shapes(const struct kernel_ratios *ratios);

/* Returns whether the member's kernels are slower across the board, as those of a slow GPU are. */
bool kernel_ratios_all_slower(const struct kernel_ratios *ratios, double threshold);

/* Returns whether all of its kernels are slower by about the same factor. */
bool kernel_ratios_are_even(const struct kernel_ratios *ratios);

/* Copies the kernel that lost the member the most time into its verdict. */
void verdict_set_worst_kernel(struct verdict *verdict, const struct kernel_ratios *ratios);
