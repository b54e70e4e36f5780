/* Compares the steps of ranks with those of their peers. It does no I/O. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/peers.h"
#include "tools/kprofctl/analysis/stragglers/measures/step_series.h"

/* Describes a mean step of one rank beside its peers. All values are NAN if it has no steps. */
struct pace {
	/* This is its work, plus idle time that its peers lack. */
	double own_ns;
	/* This is the work of its median peer. */
	double typical_ns;
	/* The three ratios are NAN if no peer has steps. `ratio` is the larger of the first two. */
	double work_ratio;
	double host_ratio;
	double ratio;
	double gap_ratio;
};

/* Fills `paces` from `times`. They, and the scratch array `values`, have an item for each rank. */
void paces_find(const struct peer_sets *sets, const struct step_time *times, double *values,
		struct pace *paces);

/* Holds the pace of each rank in each interval of a series, which it owns. A zeroed one is empty.
 */
struct pace_series {
	struct step_series steps;
	struct pace *paces;
};

/* Fills series->paces from series->steps. Returns 0 or -ENOMEM. */
int pace_series_fill(struct pace_series *series, const struct peer_sets *sets);
void pace_series_release(struct pace_series *series);

/* Describes how one rank's ratio varies over a series. */
struct steadiness {
	double intervals;
	double mean_ratio;
	double variance;
	/* This is the share of its steps in intervals in which it is over half of the threshold. */
	double slow_share;
};

struct steadiness pace_series_steadiness(const struct pace_series *series, size_t rank,
					 double threshold);

/*
 * Returns whether a mean's excess is too large to be chance, given the mean's variance and the
 * degrees of freedom of that estimate. With none, nothing speaks against it.
 */
bool paces_beyond_chance(double excess, double variance, double freedom);

/* Returns the usual noise of one interval's ratio in a set. A lasting change hardly raises it. */
double pace_series_noise(const struct pace_series *series, const struct peer_set *set);

/*
 * Looks for a lasting stretch in which the rank is slower than `threshold`, and before or after
 * which it is not. Returns whether there is one. An end of *span that is also the series' is 0.
 */
bool pace_series_find_slowdown(const struct pace_series *series, size_t rank, double noise,
			       double threshold, struct time_span *span);

/*
 * Returns the time that a mean step loses because ranks vary from step to step. `levels_ns` has the
 * usual own time of each rank, or NAN to leave it out. What each rank cost in the steps
 * in which it was the slowest is added to its item of `parts_ns`. Returns -1 if memory ran out.
 */
double pace_series_rotation_ns(const struct pace_series *series, const double *levels_ns,
			       double *parts_ns);
