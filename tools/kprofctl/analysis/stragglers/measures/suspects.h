/* The results of `stragglers`: a verdict on each rank or GPU, and the patterns of each job. */
#pragma once

#include <math.h>

#include "proto/wire/job.h"
#include "tools/kprofctl/views/groups.h"

enum cause {
	CAUSE_GPU,    /* its kernels take longer across the board */
	CAUSE_KERNEL, /* some of them do */
	CAUSE_HOST,   /* the GPU idles for longer between them */
	CAUSE_LATE,   /* none of these, but the others wait for it */
	CAUSE_COUNT
};

enum pattern_kind {
	PATTERN_NONE,
	PATTERN_RANK,     /* the same rank is late in step after step */
	PATTERN_GROUP,    /* a group of ranks has more work than the rest */
	PATTERN_ROTATING, /* a different rank is late each time */
	PATTERN_KIND_COUNT
};

/* What is concluded about one rank or GPU. A ratio is to its peers, and is NAN if it is not known.
 */
struct verdict {
	/* This has a bit for each cause. The suspect is flagged if any is set. */
	unsigned causes;
	enum cause main_cause;
	enum pattern_kind pattern;
	/* It looks slow, but missing data could explain that. This says what is missing. */
	const char *withheld;
	/* It is slower than the rest, but as far as can be told because it has other work. */
	bool other_work;
	uint64_t peers;
	uint64_t steps;
	double step_ratio;
	/* It was slower than its peers in this share of the steps. */
	double slow_share;
	/* These are 0 unless it became slow, or stopped being slow, within the window. */
	uint64_t since_ns;
	uint64_t until_ns;
	double kernel_ratio;
	double gap_ratio;
	/* This is the short name of the kernel that lost it the most time. */
	char worst_kernel[128];
	double worst_ratio;
	/* Its kernels could be compared only by name, since the records were not at hand. */
	bool lacked_shapes;
};

#define VERDICT_NONE       \
	((struct verdict){ \
		.step_ratio = NAN, .slow_share = NAN, .kernel_ratio = NAN, .gap_ratio = NAN})

/*
 * Describes one rank or GPU, and borrows from the groups. Its own ratios are to the median of all
 * ranks of the job over the whole window, and are NAN if there is nothing to compare.
 */
struct suspect {
	/* This is any group of its main GPU. It gives the job, rank, host and GPU. */
	const Kprof__Group *group;
	double slowdown;
	double kernel_ratio;
	double gap_ratio;
	double wait_ratio;
	uint64_t shared_kernels;
	/* GPUs only: the jobs in which it could be compared, and those in which it was slow. */
	uint64_t jobs;
	uint64_t slow_jobs;
	struct verdict verdict;
};

/* One way in which some ranks hold up a job. It owns its ranks and its evidence. */
struct pattern {
	enum pattern_kind kind;
	struct job job;
	/* These are sorted. Of a rotating pattern, they are those that were ever the slowest. */
	uint32_t *ranks;
	size_t rank_count;
	/* A step takes step_ns, of which this much is lost. Both are NAN if there are no steps. */
	double step_ns;
	double lost_per_step_ns;
	/* This is GPU time, summed over the ranks that were seen. No two patterns share any. */
	double lost_ns;
	/* This is lost_ns as a share of those ranks' time in the whole window. */
	double lost_percent;
	uint64_t since_ns;
	uint64_t until_ns;
	/* Both are strings of whole sentences. */
	char *evidence;
	const char *advice;
	/* The last sentence of the evidence, which gives the cost, starts at this byte. */
	size_t cost_offset;
};

/* It owns its patterns. A zeroed one is empty. */
struct patterns {
	struct pattern *items;
	size_t count;
	size_t capacity;
};
