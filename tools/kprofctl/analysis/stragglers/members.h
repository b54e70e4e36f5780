/* The ranks or GPUs of each job, with their time in the kernels that they share with others. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/suspects.h"

/* A member's time in some kernels, and what the same calls take its typical peer. */
struct spent {
	double own_ns;
	double typical_ns;
};

struct member {
	/* Its group, worst kernel and shared kernels are set. */
	struct suspect suspect;
	struct spent compute;
	struct spent waiting;
	/* The part of compute.typical_ns that is in kernels in which it is noticeably slower. */
	double slower_ns;
	double worst_excess_ns;
	/* How many calls it made for each of its typical peer's. */
	double progress;
	/* It is the only GPU of its job, and so is compared with those of other such jobs. */
	bool alone;
};

struct members {
	/* In order of job, and then of rank or GPU. */
	struct member *items;
	size_t count;
	uint64_t unplaced_records;
};

/* The caller frees the items, also after a failure. */
int members_compare(const struct groups *groups, bool by_gpu, double threshold,
		    struct members *members);

/* As strcmp, with NULL as "". */
int members_compare_texts(const char *a, const char *b);
/* Equal if they are of the same GPU. */
int members_compare_gpus(const Kprof__Group *a, const Kprof__Group *b);
/* Sorts them. Of two in the middle it takes the lower, so that half of the peers may be slow. */
double members_median(double *values, size_t count);
