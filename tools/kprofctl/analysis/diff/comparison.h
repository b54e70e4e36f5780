/*
 * Computes what changed between two runs. Times are scaled to the base's length: the new run's
 * calls are divided by the median ratio of calls. An unknown value is NAN.
 */
#pragma once

#include "tools/kprofctl/analysis/diff/pairing.h"

enum change_status {
	CHANGE_SLOWER,
	CHANGE_FASTER,
	CHANGE_SAME,
	CHANGE_NEW,
	CHANGE_GONE,
	CHANGE_STATUS_COUNT
};

enum calls_status {
	CALLS_UNKNOWN,
	CALLS_SAME,
	CALLS_MORE,
	CALLS_FEWER,
};

struct change {
	const struct pair *pair;
	enum change_status status;
	enum calls_status calls_status;
	double scale; /* by which the new run's calls are divided */
	double ratio; /* of the averages, new to base */
	double calls_ratio;
	double from_speed_ns; /* the base's calls at the new average, less their old time */
	double from_calls_ns; /* the further calls, at the new average */
	double change_ns;     /* the sum of those */
};

struct comparison {
	struct change *changes; /* the largest change first, be it up or down */
	size_t count;
	size_t status_counts[CHANGE_STATUS_COUNT];
	size_t match_counts[MATCH_COUNT];
	double threshold_percent;
	size_t unclear; /* slower by more than the threshold, but within the noise of few calls */
	double length_ratio;
	size_t one_offs; /* kernels that were kept out of that ratio, and are not scaled by it */
	/* Totals before any scaling, of all kernels and of those that the other side lacks. */
	double total_ns[SIDE_COUNT];
	double unshared_ns[SIDE_COUNT];
	/* The parts of the whole change. The first two are of shared kernels. */
	double from_speed_ns;
	double from_calls_ns;
	double from_new_ns;
	double from_gone_ns;
	double change_ns;
	/* This is how much slower the shared kernels are, weighted by the base's call counts. */
	double slowdown_percent;
};

/*
 * Compares each pair. A change within threshold_percent, or within noise, counts as none.
 * *comparison borrows the pairs, and the caller releases it, also after a failure. Returns 0 or
 * -ENOMEM.
 */
int comparison_make(const struct pairs *pairs, double threshold_percent,
		    struct comparison *comparison);

/* Compares one pair, whose change then borrows it. `threshold` is a share, such as 0.05. */
struct change change_measure(const struct pair *pair, double length_ratio, double threshold);

/* Returns the share of a side's time that is in kernels which the other side lacks. */
double comparison_unshared_share(const struct comparison *comparison, enum side side);

/* Returns whether that share is large enough on either side to be mentioned. */
bool comparison_is_much_unshared(const struct comparison *comparison);

/* Returns the kernel that names a row: the new run's if there is one, or else the base's. */
const Kprof__Kernel *change_kernel(const struct change *change);
void comparison_release(struct comparison *comparison);
