/*
 * Splits a series at its lasting jumps, by binary segmentation on the logarithm of its values.
 *
 * A running median first removes excursions of a point or two, such as one long step. Every point
 * then gets a score: the difference between the means of the ten points after and before it. The
 * usual score, over a whole segment, would put a split in the middle of any slow drift. The best
 * point splits the series, the next best splits what is left, and so on. A split is kept only if
 * the jump is large, happens at once, lasts, and stands out from the noise around it.
 */
#include "tools/kprofctl/analysis/changes/level_shifts.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LASTING LEVEL_SHIFT_LASTING_POINTS
/* The running median reaches this far to each side. */
#define SMOOTHING 2
/* A level is measured over up to this many points. */
#define LEVEL_POINTS 20
/* Most of a jump must show between this many points on each side. A steady slope gives 40%. */
#define NEAR_POINTS 3
#define NEAR_SHARE 0.65
/* Noise is the median difference between points this far apart, within this reach of the jump. */
#define NOISE_LAG 3
#define NOISE_REACH 60
#define NOISE_FACTOR 4

struct series {
	size_t count;
	double *logs;
	double *smooth;
	/* The splits so far are marked here. */
	bool *is_split;
};

struct candidate {
	size_t index;
	double score;
};

static int compare_values(const void *a, const void *b)
{
	double first = *(const double *)a, second = *(const double *)b;
	return (first > second) - (first < second);
}

static double mean(const double *values, size_t count)
{
	double sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += values[i];
	return sum / (double)count;
}

/* Returns the mean of what is left when `trimmed` values are cut from each end of their order. */
static double trimmed_mean(const double *values, size_t count, size_t trimmed)
{
	double sorted[2 * NOISE_REACH];
	memcpy(sorted, values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), compare_values);
	return mean(sorted + trimmed, count - 2 * trimmed);
}

static double median(const double *values, size_t count)
{
	return trimmed_mean(values, count, (count - 1) / 2);
}

static double level(const struct series *series, size_t first, size_t end)
{
	return trimmed_mean(series->logs + first, end - first, (end - first) / 4);
}

static double noise_around(const struct series *series, size_t index)
{
	double differences[2 * NOISE_REACH];
	size_t count = 0;
	size_t end = MIN(series->count - NOISE_LAG, index + NOISE_REACH);
	for (size_t i = index - MIN(index, NOISE_REACH); i < end; i++)
		differences[count++] = fabs(series->logs[i + NOISE_LAG] - series->logs[i]);
	return median(differences, count);
}

/* Returns whether each point near the split is closer to its own side's level than to the other. */
static bool lasts(const struct series *series, size_t index, double before, double after)
{
	double middle = (before + after) / 2;
	bool rises = after > before;
	for (size_t distance = 1; distance <= LASTING; distance++)
		if ((series->smooth[index - distance] < middle) != rises ||
		    (series->smooth[index + distance] > middle) != rises)
			return false;
	return true;
}

/* Sets the points from which the two levels are measured, which stop at the neighbouring splits. */
static struct level_shift measure(const struct series *series, size_t index)
{
	struct level_shift shift = {.index = index, .first = index, .end = index + 1};
	while (shift.first > 0 && index - shift.first < LEVEL_POINTS &&
	       !series->is_split[shift.first - 1])
		shift.first--;
	while (shift.end < series->count && shift.end - index <= LEVEL_POINTS &&
	       !series->is_split[shift.end])
		shift.end++;
	if (index - shift.first >= LASTING && shift.end - index > LASTING) {
		shift.before = exp(level(series, shift.first, index));
		shift.after = exp(level(series, index + 1, shift.end));
	}
	return shift;
}

static bool is_large(const struct level_shift *shift, double least_jump)
{
	return shift->before > 0 && fabs(log(shift->after / shift->before)) >= least_jump;
}

static bool is_shift(const struct series *series, size_t index, double least_jump)
{
	struct level_shift shift = measure(series, index);
	if (!is_large(&shift, least_jump))
		return false;
	double before = level(series, index - LASTING, index);
	double after = level(series, index + 1, index + 1 + LASTING);
	double near = median(series->logs + index + 1, NEAR_POINTS) -
		      median(series->logs + index - NEAR_POINTS, NEAR_POINTS);
	/* Drift adds to the difference of the levels, so most of it must be there at the split. */
	return fabs(near) >= NEAR_SHARE * least_jump && near / (after - before) >= NEAR_SHARE &&
	       fabs(after - before) >= NOISE_FACTOR * noise_around(series, index) &&
	       lasts(series, index, before, after);
}

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;
	int by_score = compare_values(&second->score, &first->score);
	return by_score ? by_score
			: (first->index > second->index) - (first->index < second->index);
}

/* Returns the number of splits. `candidates` has room for every point. */
static size_t split(struct series *series, struct candidate *candidates, double least_jump)
{
	size_t count = 0;
	for (size_t i = LASTING; i + LASTING < series->count; i++) {
		double score = fabs(mean(series->smooth + i + 1, LASTING) -
				    mean(series->smooth + i - LASTING, LASTING));
		if (score >= least_jump / 2)
			candidates[count++] = (struct candidate){i, score};
	}
	qsort(candidates, count, sizeof(*candidates), compare_candidates);
	size_t splits = 0;
	for (size_t i = 0; i < count; i++) {
		series->is_split[candidates[i].index] =
			is_shift(series, candidates[i].index, least_jump);
		splits += series->is_split[candidates[i].index];
	}
	return splits;
}

static void fill(struct series *series, const double *values)
{
	for (size_t i = 0; i < series->count; i++)
		series->logs[i] = log(values[i]);
	for (size_t i = 0; i < series->count; i++) {
		size_t first = i - MIN(i, SMOOTHING);
		size_t end = MIN(series->count, i + SMOOTHING + 1);
		series->smooth[i] = median(series->logs + first, end - first);
	}
}

static ptrdiff_t find(struct series *series, struct candidate *candidates, double least_jump,
		      struct level_shift **shifts)
{
	*shifts = calloc(split(series, candidates, least_jump) + 1, sizeof(**shifts));
	if (!*shifts)
		return -ENOMEM;
	ptrdiff_t count = 0;
	/* A later split may have shortened one side, so each is measured again. */
	for (size_t i = 0; i < series->count; i++) {
		if (!series->is_split[i])
			continue;
		struct level_shift shift = measure(series, i);
		if (is_large(&shift, least_jump))
			(*shifts)[count++] = shift;
	}
	return count;
}

ptrdiff_t level_shifts_find(const double *values, size_t count, double least_ratio,
			    struct level_shift **shifts)
{
	struct series series = {
		.count = count,
		.logs = calloc(count + 1, sizeof(double)),
		.smooth = calloc(count + 1, sizeof(double)),
		.is_split = calloc(count + 1, sizeof(bool)),
	};
	struct candidate *candidates = calloc(count + 1, sizeof(*candidates));
	ptrdiff_t found = -ENOMEM;
	if (series.logs && series.smooth && series.is_split && candidates) {
		fill(&series, values);
		found = find(&series, candidates, log(least_ratio), shifts);
	}
	free(candidates);
	free(series.is_split);
	free(series.smooth);
	free(series.logs);
	return found;
}
