/* Finds each job's ranks or GPUs, and their time in the kernels that they share with others. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/suspects.h"

/* Holds a member's time in some kernels, and what the same calls take on a typical peer. */
struct spent {
	double own_ns;
	double typical_ns;
};

struct member {
	/* Only `group`, the worst kernel and `shared_kernels` are set in this. */
	struct suspect suspect;
	struct spent compute;
	struct spent waiting;
	/* This is the part of compute.typical_ns from kernels in which it is slower. */
	double slower_ns;
	double worst_excess_ns;
	/* This is its number of calls, divided by that of a typical peer. */
	double progress;
	/* It is the only GPU of its job, and so is compared with those of other such jobs. */
	bool alone;
};

struct members {
	/* The items are sorted by job, and then by rank or GPU. */
	struct member *items;
	size_t count;
	uint64_t unplaced_records;
};

/*
 * Makes a member for each rank, or with `by_gpu` for each GPU of each job, and compares it with its
 * peers. The caller frees members->items, also after a failure. Returns 0 or -ENOMEM.
 */
int members_compare(const struct groups *groups, bool by_gpu, double threshold,
		    struct members *members);

/* Compares two texts like strcmp, and treats NULL as "". */
int members_compare_texts(const char *a, const char *b);

/* Compares the GPUs of two groups like strcmp. Returns 0 if they are the same GPU. */
int members_compare_gpus(const Kprof__Group *a, const Kprof__Group *b);

/*
 * Sorts the values and returns their median, or NAN if there are none. Of two middle values it
 * takes the lower, so that half of the peers may be slow.
 */
double members_median(double *values, size_t count);
