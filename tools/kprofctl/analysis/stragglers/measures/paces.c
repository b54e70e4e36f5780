/*
 * Ranks wait for each other, so their steps are equally long. What tells them apart is how much of
 * a step each needs for itself: its work, and idle time that is not merely waiting.
 */
#include "tools/kprofctl/analysis/stragglers/measures/paces.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/clock.h"

/* A slowdown has this many steps, and lasts for this long or for this share of the series. */
#define SLOWDOWN_STEPS 10
#define SLOWDOWN_NS (5 * MINUTE_NS)
#define SLOWDOWN_SHARE 0.25
/* A short one may be a streak of chance, unless this share of its steps is slow. */
#define SHORT_SLOWDOWN_STEPS 0.95
/* Its mean is this many standard errors above the rank's other times. */
#define SLOWDOWN_ERRORS 8
/* It has a start or an end only if this many steps lie outside it. */
#define OUTSIDE_STEPS 3
/* Idle time is only a trace if it is below this share of the work that the rank lacks. */
#define HOST_TRACE_SHARE 0.25

enum measure {
	MEASURE_WORK,
	MEASURE_IDLE,
	MEASURE_BOTH
};

static double per_step_ns(const struct step_time *time, enum measure measure)
{
	double work_ns = measure == MEASURE_IDLE ? 0 : time->work_ns;
	double idle_ns = measure == MEASURE_WORK ? 0 : time->idle_ns;
	return time->steps > 0 ? (work_ns + idle_ns) / time->steps : NAN;
}

static double typical_ns(const struct peer_set *set, const struct step_time *times,
			 enum measure measure, double *values)
{
	for (size_t i = 0; i < set->count; i++)
		values[i] = per_step_ns(&times[set->members[i]], measure);
	return members_median(values, set->count);
}

static void find_in_set(const struct peer_set *set, const struct step_time *times, double *values,
			struct pace *paces)
{
	double work_ns = typical_ns(set, times, MEASURE_WORK, values);
	double idle_ns = typical_ns(set, times, MEASURE_IDLE, values);
	double both_ns = typical_ns(set, times, MEASURE_BOTH, values);
	size_t present = 0;
	for (size_t i = 0; i < set->count; i++)
		present += times[set->members[i]].steps > 0;
	for (size_t i = 0; i < set->count; i++) {
		const struct step_time *time = &times[set->members[i]];
		struct pace *pace = &paces[set->members[i]];
		*pace = (struct pace){NAN, NAN, NAN, NAN, NAN, NAN};
		if (!(time->steps > 0))
			continue;
		/* Idle time that only makes up for faster kernels is waiting too. */
		double host_ns = fmax(0, fmin(per_step_ns(time, MEASURE_IDLE) - idle_ns,
					      per_step_ns(time, MEASURE_BOTH) - both_ns));
		pace->own_ns = per_step_ns(time, MEASURE_WORK) + host_ns;
		pace->typical_ns = work_ns;
		if (present < 2 || work_ns <= 0)
			continue;
		pace->work_ratio = per_step_ns(time, MEASURE_WORK) / work_ns;
		pace->host_ratio = 1 + host_ns / both_ns;
		/* A trace of idle time must not hide less work, or the spread would look small. */
		bool host_counts = pace->host_ratio - 1 > (1 - pace->work_ratio) * HOST_TRACE_SHARE;
		pace->ratio =
			host_counts ? fmax(pace->work_ratio, pace->host_ratio) : pace->work_ratio;
		pace->gap_ratio = per_step_ns(time, MEASURE_IDLE) / idle_ns;
	}
}

void paces_find(const struct peer_sets *sets, const struct step_time *times, double *values,
		struct pace *paces)
{
	for (size_t i = 0; i < sets->count; i++)
		find_in_set(&sets->items[i], times, values, paces);
}

static const struct pace *pace_at(const struct pace_series *series, size_t interval, size_t rank)
{
	return &series->paces[interval * series->steps.ranks + rank];
}

/* Returns the steps of a rank in an interval, or 0 if they could not be compared. */
static double compared_steps(const struct pace_series *series, size_t interval, size_t rank)
{
	return isfinite(pace_at(series, interval, rank)->ratio)
		       ? step_series_at(&series->steps, interval)[rank].steps
		       : 0;
}

int pace_series_fill(struct pace_series *series, const struct peer_sets *sets)
{
	size_t ranks = series->steps.ranks;
	double *values = calloc(ranks + 1, sizeof(*values));
	series->paces = calloc(series->steps.count * ranks + 1, sizeof(*series->paces));
	int rc = values && series->paces ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < series->steps.count; i++)
		paces_find(sets, step_series_at(&series->steps, i), values,
			   &series->paces[i * ranks]);
	free(values);
	return rc;
}

void pace_series_release(struct pace_series *series)
{
	step_series_release(&series->steps);
	free(series->paces);
	series->paces = NULL;
}

/* Sums over some intervals of one rank. */
struct stretch {
	double intervals;
	double steps;
	double slow_steps;
	double ratios;
	double squares;
};

static struct stretch sum_stretch(const struct pace_series *series, size_t rank, size_t first,
				  size_t end, double slow_ratio)
{
	struct stretch sums = {0};
	for (size_t i = first; i < end; i++) {
		double steps = compared_steps(series, i, rank);
		double ratio = pace_at(series, i, rank)->ratio;
		if (steps == 0)
			continue;
		sums.intervals++;
		sums.steps += steps;
		sums.slow_steps += ratio > slow_ratio ? steps : 0;
		sums.ratios += ratio;
		sums.squares += ratio * ratio;
	}
	return sums;
}

struct steadiness pace_series_steadiness(const struct pace_series *series, size_t rank,
					 double threshold)
{
	struct stretch all = sum_stretch(series, rank, 0, series->steps.count, 1 + threshold / 2);
	double mean = all.ratios / all.intervals;
	double variance = fmax(0, all.squares - mean * all.ratios) / fmax(all.intervals - 1, 1);
	return (struct steadiness){all.intervals, mean, variance, all.slow_steps / all.steps};
}

bool paces_beyond_chance(double excess, double variance, double freedom)
{
	/* Chance passes this about once in 2,000 tries, by Student's t. */
	double errors = 4 + 27 / (freedom * sqrt(freedom)) + 10 / freedom;
	return freedom < 1 || excess > errors * sqrt(variance);
}

double pace_series_noise(const struct pace_series *series, const struct peer_set *set)
{
	double sum = 0, count = 0;
	for (size_t i = 1; i < series->steps.count; i++) {
		for (const size_t *rank = set->members; rank < set->members + set->count; rank++) {
			double change = pace_at(series, i, *rank)->ratio -
					pace_at(series, i - 1, *rank)->ratio;
			/* One very long step, such as a checkpoint, must not hide all else. */
			sum += isfinite(change) ? fmin(change * change, 1) : 0;
			count += isfinite(change);
		}
	}
	return count ? sqrt(sum / count / 2) : NAN;
}

/* Finds the intervals [*first, *end) in which slow ones outnumber the others by the most. */
static void find_slowest_stretch(const struct pace_series *series, size_t rank, double slow_ratio,
				 size_t *first, size_t *end)
{
	double score = 0, best = 0;
	*first = *end = 0;
	for (size_t i = 0, start = 0; i < series->steps.count; i++) {
		if (compared_steps(series, i, rank) == 0)
			continue;
		if (score <= 0) {
			score = 0;
			start = i;
		}
		score += pace_at(series, i, rank)->ratio > slow_ratio ? 1 : -2;
		if (score > best) {
			best = score;
			*first = start;
			*end = i + 1;
		}
	}
}

bool pace_series_find_slowdown(const struct pace_series *series, size_t rank, double noise,
			       double threshold, struct time_span *span)
{
	size_t first, end, count = series->steps.count;
	find_slowest_stretch(series, rank, 1 + threshold, &first, &end);
	struct stretch slow = sum_stretch(series, rank, first, end, 1 + threshold / 2);
	if (slow.steps < SLOWDOWN_STEPS)
		return false;
	struct stretch before = sum_stretch(series, rank, 0, first, 0);
	struct stretch after = sum_stretch(series, rank, end, count, 0);
	double outside = before.intervals + after.intervals;
	double usual = (before.ratios + after.ratios) / outside;
	double rise = slow.ratios / slow.intervals - usual;
	*span = (struct time_span){series->steps.intervals[first].since_ns,
				   series->steps.intervals[end - 1].until_ns};
	bool lasts = span->until_ns - span->since_ns >= SLOWDOWN_NS ||
		     (slow.steps >= SLOWDOWN_SHARE * (before.steps + slow.steps + after.steps) &&
		      slow.slow_steps >= SHORT_SLOWDOWN_STEPS * slow.steps);
	bool is_clear = rise > SLOWDOWN_ERRORS * noise / sqrt(slow.intervals);
	if (before.steps < OUTSIDE_STEPS)
		span->since_ns = 0;
	if (after.steps < OUTSIDE_STEPS)
		span->until_ns = 0;
	return lasts && is_clear && rise > threshold / 2 && (span->since_ns || span->until_ns);
}

static double excess_ns(const struct pace_series *series, size_t interval, size_t rank)
{
	const struct pace *pace = pace_at(series, interval, rank);
	return pace->own_ns - pace->typical_ns;
}

static double mean_excess_ns(const struct pace_series *series, size_t rank)
{
	double sum_ns = 0, steps = 0;
	for (size_t i = 0; i < series->steps.count; i++) {
		double own_steps = compared_steps(series, i, rank);
		sum_ns += own_steps ? own_steps * excess_ns(series, i, rank) : 0;
		steps += own_steps;
	}
	return sum_ns / steps;
}

/* Returns how much longer than usual the rank needed in one step of an interval, or NAN. */
static double deviation_ns(const struct pace_series *series, size_t interval, size_t rank,
			   double mean_ns)
{
	double steps = compared_steps(series, interval, rank);
	double count = (double)series->steps.count;
	if (steps == 0)
		return NAN;
	/* The mean is of the same steps, and so has absorbed some of their deviation. */
	if (series->steps.unit == STEP_ROWS_OF_STEPS)
		return (excess_ns(series, interval, rank) - mean_ns) * sqrt(count / (count - 1));
	/*
	 * A mean of n steps varies by 1/sqrt(n) of what one step does, so it can stand for one
	 * step. Only the change from the last minute is used, which leaves out slow drift.
	 */
	double earlier_steps = interval ? compared_steps(series, interval - 1, rank) : 0;
	if (earlier_steps == 0)
		return NAN;
	return (excess_ns(series, interval, rank) - excess_ns(series, interval - 1, rank)) /
	       sqrt(1 / steps + 1 / earlier_steps);
}

double pace_series_rotation_ns(const struct pace_series *series, const double *levels_ns,
			       double *parts_ns)
{
	size_t ranks = series->steps.ranks;
	double *means_ns = calloc(ranks + 1, sizeof(*means_ns));
	if (!means_ns)
		return -1;
	double highest_ns = 0, lost_ns = 0, counted = 0;
	for (size_t rank = 0; rank < ranks; rank++) {
		means_ns[rank] = mean_excess_ns(series, rank);
		highest_ns = fmax(highest_ns, levels_ns[rank]);
	}
	/* A step ends when its slowest rank does. */
	for (size_t i = 0; series->steps.count > 1 && i < series->steps.count; i++) {
		double latest_ns = -INFINITY;
		size_t latest = 0;
		for (size_t rank = 0; rank < ranks; rank++) {
			double own_ns =
				levels_ns[rank] + deviation_ns(series, i, rank, means_ns[rank]);
			if (own_ns > latest_ns) {
				latest_ns = own_ns;
				latest = rank;
			}
		}
		if (isfinite(latest_ns)) {
			lost_ns += latest_ns - highest_ns;
			parts_ns[latest] += fmax(0, latest_ns - highest_ns);
			counted++;
		}
	}
	free(means_ns);
	return counted ? fmax(0, lost_ns / counted) : 0;
}
