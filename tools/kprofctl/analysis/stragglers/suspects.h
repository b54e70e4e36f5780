/* Ranks or GPUs, each compared with its peers. Knows only grouped statistics and busy time. */
#pragma once

#include "tools/kprofctl/views/busy.h"
#include "tools/kprofctl/views/groups.h"

/* A rank that shows nothing else is late only if it waits less than this much of the usual. */
#define SUSPECTS_LATE_WAIT_RATIO 0.75

/* What the groups must be grouped by. */
extern const struct grouping suspects_grouping;

enum cause {
	CAUSE_GPU,    /* most of its kernels take longer */
	CAUSE_KERNEL, /* a few of them do */
	CAUSE_HOST,   /* the gaps between them do */
	CAUSE_LATE,   /* none of these, but the others wait for it */
	CAUSE_COUNT
};

/* Borrows from the groups. A ratio is to its peers, and NAN if there is nothing to compare. */
struct suspect {
	/* One of those of its main GPU. Tells its job, rank, host and GPU. */
	const Kprof__Group *group;
	double slowdown;
	double kernel_ratio;
	double gap_ratio;
	double wait_ratio;
	/* A bit for each cause. With any, it is flagged. */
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
	/* Flagged ones first, and then by slowdown. Those with no peer are last. */
	struct suspect *items;
	size_t count;
	/* Launches that were left out for having no rank, or no GPU. */
	uint64_t unplaced_records;
	bool mixed_models;
};

/* A threshold of 0.05 flags from 5% on. The caller frees the items, also after a failure. */
int suspects_of_ranks(const struct groups *groups, const struct busy_times *times, double threshold,
		      struct suspects *suspects);
int suspects_of_gpus(const struct groups *groups, double threshold, struct suspects *suspects);
