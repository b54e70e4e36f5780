/* Finds the ranks or GPUs that are slower than their peers, from statistics and busy time. */
#pragma once

#include "tools/kprofctl/views/busy.h"
#include "tools/kprofctl/views/groups.h"

/* A rank with no other symptom is late only if its wait / the typical wait is below this. */
#define SUSPECTS_LATE_WAIT_RATIO 0.75

/* The groups that are passed in must be fetched with this grouping. */
extern const struct grouping suspects_grouping;

enum cause {
	CAUSE_GPU,    /* most of its kernels take longer */
	CAUSE_KERNEL, /* a few of them do */
	CAUSE_HOST,   /* the GPU idles for longer between them */
	CAUSE_LATE,   /* none of these, but the others wait for it */
	CAUSE_COUNT
};

/*
 * Describes one rank or GPU, and borrows from the groups. A ratio is to its peers, and is NAN if
 * there is nothing to compare.
 */
struct suspect {
	/* This is any group of its main GPU. It gives the job, rank, host and GPU. */
	const Kprof__Group *group;
	double slowdown;
	double kernel_ratio;
	double gap_ratio;
	double wait_ratio;
	/* This has a bit for each cause. The suspect is flagged if any is set. */
	unsigned causes;
	enum cause main_cause;
	/* The kernel that lost it the most time. */
	const Kprof__Kernel *worst_kernel;
	double worst_ratio;
	uint64_t shared_kernels;
	/* GPUs only: the jobs in which it could be compared, and those in which it was slow. */
	uint64_t jobs;
	uint64_t slow_jobs;
};

struct suspects {
	/* Flagged suspects come first, each part by slowdown. Those with no peer are last. */
	struct suspect *items;
	size_t count;
	/* Launches that were left out for having no rank, or no GPU. */
	uint64_t unplaced_records;
	bool mixed_models;
};

/*
 * Compares the ranks within each job. A `threshold` of 0.05 flags slowdowns above 5%. The caller
 * frees suspects->items, also after a failure. Returns 0 or -ENOMEM.
 */
int suspects_of_ranks(const struct groups *groups, const struct busy_times *times, double threshold,
		      struct suspects *suspects);

/*
 * Compares the GPUs of each model across jobs. A `threshold` of 0.05 flags slowdowns above 5%. The
 * caller frees suspects->items, also after a failure. Returns 0 or -ENOMEM.
 */
int suspects_of_gpus(const struct groups *groups, double threshold, struct suspects *suspects);
