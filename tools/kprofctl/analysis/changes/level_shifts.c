/*
 * Splits a series at its lasting jumps, by binary segmentation on the logarithm of its values.
 *
 * At every point, two parallel lines are fitted to the ten points before and the ten after it, and
 * the distance between them is the point's jump. That is done twice. Flat lines measure a jump more
 * exactly, but take any slope for one. Tilted lines follow drift, at twice the noise. The fits use
 * medians, so that an excursion of a point or two, such as one long step, does not move them.
 *
 * The largest jump splits the series, the next splits what is left, and so on. A split is kept only
 * if, by one of the fits, its jump is large, lasts, and stands out from the noise around it.
 */
#include "tools/kprofctl/analysis/changes/level_shifts.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/compare.h"

#define LASTING LEVEL_SHIFT_LASTING_POINTS
/* Whether a jump lasts is judged on a running median, which reaches this far to each side. */
#define SMOOTHING 2
/* A flat level is measured over up to this many points. */
#define LEVEL_POINTS 20
/* A jump is placed within this many points of its split. */
#define LOCATING_POINTS 4
/* The tilted lines must see this share of the flat lines' jump, or it is only a steep slope. */
#define SUDDEN_SHARE 0.5
/* A jump must be this many times the median jump within this reach, which is over 5 sigma. */
#define NOISE_FACTOR 8
#define NOISE_REACH 240
/* Or it must be this many times the median distance of the points beside it from their lines. */
#define SCATTER_FACTOR 20

enum fit {
	FIT_FLAT,
	FIT_TILTED,
	FIT_COUNT
};

/* Two parallel lines, by their values at the point between their sides. */
struct lines {
	double before;
	double after;
	double slope;
};

struct series {
	size_t count;
	double *logs;
	double *smooth;
	/* These are set for the points that have LASTING points on each side. */
	struct lines (*lines)[FIT_COUNT];
	/* The splits so far are marked here. */
	bool *is_split;
};

struct candidate {
	size_t index;
	double score;
};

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
	qsort(sorted, count, sizeof(*sorted), compare_double);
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

/* Returns the median slope between all pairs of points on one side, as Theil and Sen do. */
static double fit_slope(const double *values, size_t index)
{
	const double *sides[] = {values + index - LASTING, values + index + 1};
	double slopes[LASTING * (LASTING - 1)];
	size_t count = 0;
	for (size_t side = 0; side < 2; side++)
		for (size_t i = 0; i < LASTING; i++)
			for (size_t j = i + 1; j < LASTING; j++)
				slopes[count++] =
					(sides[side][j] - sides[side][i]) / (double)(j - i);
	return median(slopes, count);
}

static struct lines fit_lines(const double *values, size_t index, double slope)
{
	double before[LASTING], after[LASTING];
	for (size_t i = 0; i < LASTING; i++) {
		before[i] = values[index - 1 - i] + slope * (double)(i + 1);
		after[i] = values[index + 1 + i] - slope * (double)(i + 1);
	}
	return (struct lines){trimmed_mean(before, LASTING, LASTING / 3),
			      trimmed_mean(after, LASTING, LASTING / 3), slope};
}

static double jump_at(const struct series *series, size_t index, enum fit fit)
{
	return series->lines[index][fit].after - series->lines[index][fit].before;
}

/* Points whose own lines reach across this one are left out. A short series has no others. */
static bool stands_out(const struct series *series, size_t index, enum fit fit)
{
	double jumps[2 * NOISE_REACH];
	size_t count = 0;
	size_t end = MIN(series->count - LASTING, index + NOISE_REACH);
	for (size_t i = MAX(LASTING, index - MIN(index, NOISE_REACH)); i < end; i++)
		if (i + LASTING < index || i > index + LASTING)
			jumps[count++] = fabs(jump_at(series, i, fit));
	return !count || fabs(jump_at(series, index, fit)) >= NOISE_FACTOR * median(jumps, count);
}

/* Where a fault comes and goes, most jumps nearby are real, and say nothing of the noise. */
static bool has_quiet_sides(const struct series *series, size_t index, enum fit fit)
{
	const struct lines *lines = &series->lines[index][fit];
	double distances[2 * LASTING];
	for (size_t i = 0; i < LASTING; i++) {
		double tilt = lines->slope * (double)(i + 1);
		distances[2 * i] = fabs(series->logs[index - 1 - i] - (lines->before - tilt));
		distances[2 * i + 1] = fabs(series->logs[index + 1 + i] - (lines->after + tilt));
	}
	return fabs(jump_at(series, index, fit)) >=
	       SCATTER_FACTOR * median(distances, ARRAY_LENGTH(distances));
}

/* Returns whether each point near the split is closer to its own side's line than to the other. */
static bool lasts(const struct series *series, size_t index, enum fit fit)
{
	const struct lines *lines = &series->lines[index][fit];
	double middle = (lines->before + lines->after) / 2;
	bool rises = lines->after > lines->before;
	for (size_t distance = 1; distance <= LASTING; distance++) {
		double tilt = lines->slope * (double)distance;
		if ((series->smooth[index - distance] < middle - tilt) != rises ||
		    (series->smooth[index + distance] > middle + tilt) != rises)
			return false;
	}
	return true;
}

/*
 * The fits overlook a few points on the wrong side, so a split may be off by that many. Returns the
 * place that puts the points near it closest to their own level. A point counts by its share of the
 * way from one level to the other, so one long step weighs no more than any other point.
 */
static double locate(const struct series *series, size_t index, const struct lines *lines)
{
	double shares[2 * LOCATING_POINTS + 1];
	size_t first = index - LOCATING_POINTS, best = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(shares); i++) {
		double before = lines->before + lines->slope * ((double)i - LOCATING_POINTS);
		double share = (series->logs[first + i] - before) / (lines->after - lines->before);
		shares[i] = fmin(fmax(share, 0), 1);
	}
	double least_error = INFINITY;
	for (size_t mixed = 0; mixed < ARRAY_LENGTH(shares); mixed++) {
		double error = 0;
		for (size_t i = 0; i < ARRAY_LENGTH(shares); i++)
			if (i != mixed)
				error += i < mixed ? shares[i] : 1 - shares[i];
		if (error < least_error) {
			least_error = error;
			best = mixed;
		}
	}
	return (double)(first + best) + 1 - shares[best];
}

/* Returns whether the point is a shift, given the other splits, and then sets *shift. */
static bool measure(const struct series *series, size_t index, double least_jump,
		    struct level_shift *shift)
{
	size_t first = index, end = index + 1;
	while (first > 0 && index - first < LEVEL_POINTS && !series->is_split[first - 1])
		first--;
	while (end < series->count && end - index <= LEVEL_POINTS && !series->is_split[end])
		end++;
	if (index - first < LASTING || end - index <= LASTING)
		return false;

	struct lines levels = {level(series, first, index), level(series, index + 1, end), 0};
	bool is_sudden = jump_at(series, index, FIT_TILTED) / jump_at(series, index, FIT_FLAT) >=
			 SUDDEN_SHARE;
	for (enum fit fit = is_sudden ? FIT_FLAT : FIT_TILTED; fit < FIT_COUNT; fit++) {
		const struct lines *lines = fit == FIT_FLAT ? &levels : &series->lines[index][fit];
		*shift = (struct level_shift){index,
					      first,
					      end,
					      exp(lines->before),
					      exp(lines->after),
					      locate(series, index, lines)};
		if (fabs(lines->after - lines->before) >= least_jump && lasts(series, index, fit) &&
		    (stands_out(series, index, fit) || has_quiet_sides(series, index, fit)))
			return true;
	}
	return false;
}

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;
	int by_score = compare_double(&second->score, &first->score);
	return by_score ? by_score
			: (first->index > second->index) - (first->index < second->index);
}

/* Returns the number of splits. `candidates` has room for every point. */
static size_t split(struct series *series, struct candidate *candidates, double least_jump)
{
	size_t count = 0;
	for (size_t i = LASTING; i + LASTING < series->count; i++) {
		series->lines[i][FIT_FLAT] = fit_lines(series->logs, i, 0);
		series->lines[i][FIT_TILTED] =
			fit_lines(series->logs, i, fit_slope(series->logs, i));
		double score =
			fabs(jump_at(series, i, FIT_FLAT) + jump_at(series, i, FIT_TILTED)) / 2;
		if (score >= least_jump / 2)
			candidates[count++] = (struct candidate){i, score};
	}
	qsort(candidates, count, sizeof(*candidates), compare_candidates);
	size_t splits = 0;
	for (size_t i = 0; i < count; i++) {
		series->is_split[candidates[i].index] =
			measure(series, candidates[i].index, least_jump, &(struct level_shift){0});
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
	for (size_t i = 0; i < series->count; i++)
		count += series->is_split[i] && measure(series, i, least_jump, &(*shifts)[count]);
	return count;
}

ptrdiff_t level_shifts_find(const double *values, size_t count, double least_ratio,
			    struct level_shift **shifts)
{
	struct series series = {
		.count = count,
		.logs = calloc(count + 1, sizeof(double)),
		.smooth = calloc(count + 1, sizeof(double)),
		.lines = calloc(count + 1, sizeof(struct lines[FIT_COUNT])),
		.is_split = calloc(count + 1, sizeof(bool)),
	};
	struct candidate *candidates = calloc(count + 1, sizeof(*candidates));
	ptrdiff_t found = -ENOMEM;
	if (series.logs && series.smooth && series.lines && series.is_split && candidates) {
		fill(&series, values);
		found = find(&series, candidates, log(least_ratio), shifts);
	}
	free(candidates);
	free(series.is_split);
	free(series.lines);
	free(series.smooth);
	free(series.logs);
	return found;
}
