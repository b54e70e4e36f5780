/*
 * Measures how each kernel changed between two runs.
 *
 * The runs may differ in length. The length ratio is the median, over the shared kernels, of new
 * calls / base calls, and the new run's totals are divided by it. Each kernel's change is then
 * split into a part from its average duration and a part from its number of calls. A kernel is
 * slower or faster only if its average moved by more than the threshold and the noise together.
 */
#include "tools/kprofctl/analysis/diff/comparison.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/compare.h"

/*
 * Launches of one shape vary by about 3%, and this is three times that. A kernel's own deviation
 * would not do: most of it comes from its shapes, whose mix is the same in every run.
 */
#define LAUNCH_NOISE 0.09
/* One-off kernels have less than this of the longer run's calls, and of its time. */
#define ONE_OFF_SHARE 0.25
/* With fewer kernels in the loop, it is likelier that only those are called more often. */
#define MIN_LOOP_KERNELS 3
/* Shared kernels with no more than this of either side's calls say nothing about length. */
#define MIN_SHARED_CALL_SHARE 0.05
#define NOTABLE_UNSHARED 0.05

static bool has_equal_calls(const struct pair *pair)
{
	return pair->halves[SIDE_BASE].stats.count == pair->halves[SIDE_NEW].stats.count;
}

struct amount {
	double kernels;
	double calls[SIDE_COUNT];
	double ns[SIDE_COUNT];
};

static void add_amount(struct amount *amount, const struct pair *pair)
{
	amount->kernels++;
	for (int side = 0; side < SIDE_COUNT; side++) {
		amount->calls[side] += (double)pair->halves[side].stats.count;
		amount->ns[side] += (double)pair->halves[side].stats.total_ns;
	}
}

/* Start-up kernels are called equally often in a run of any length, and can skew the median. */
static bool one_offs_skew_median(const struct amount *equal, const struct amount *shared)
{
	enum side longer =
		shared->calls[SIDE_NEW] > shared->calls[SIDE_BASE] ? SIDE_NEW : SIDE_BASE;
	return 2 * equal->kernels >= shared->kernels &&
	       shared->kernels - equal->kernels >= MIN_LOOP_KERNELS &&
	       equal->calls[longer] < ONE_OFF_SHARE * shared->calls[longer] &&
	       equal->ns[longer] < ONE_OFF_SHARE * shared->ns[longer];
}

static int find_length_ratio(const struct pairs *pairs, struct comparison *comparison)
{
	struct amount all = {0}, shared = {0}, equal = {0};
	for (size_t i = 0; i < pairs->count; i++) {
		const struct pair *pair = &pairs->items[i];
		add_amount(&all, pair);
		if (pair->match != MATCH_NONE)
			add_amount(&shared, pair);
		if (has_equal_calls(pair))
			add_amount(&equal, pair);
	}
	comparison->length_ratio = NAN;
	if (shared.calls[SIDE_BASE] <= MIN_SHARED_CALL_SHARE * all.calls[SIDE_BASE] &&
	    shared.calls[SIDE_NEW] <= MIN_SHARED_CALL_SHARE * all.calls[SIDE_NEW])
		return 0;
	comparison->one_offs = one_offs_skew_median(&equal, &shared) ? (size_t)equal.kernels : 0;

	double *ratios = calloc(pairs->count + 1, sizeof(*ratios));
	if (!ratios)
		return -ENOMEM;
	size_t count = 0;
	for (const struct pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++)
		if (pair->match != MATCH_NONE && !(comparison->one_offs && has_equal_calls(pair)))
			ratios[count++] = (double)pair->halves[SIDE_NEW].stats.count /
					  (double)pair->halves[SIDE_BASE].stats.count;
	qsort(ratios, count, sizeof(*ratios), compare_double);
	/* Between two the geometric mean, so that swapping the sides inverts the result. */
	comparison->length_ratio = sqrt(ratios[(count - 1) / 2] * ratios[count / 2]);
	free(ratios);
	return 0;
}

static double average_ns(const struct stats *stats)
{
	return (double)stats->total_ns / (double)stats->count;
}

/* A few long calls among many short ones make the average as uncertain as a few calls do. */
static double relative_variance_of_average(const struct stats *stats)
{
	double count = (double)stats->count;
	double mean_ns = average_ns(stats);
	double unevenness = mean_ns > 0 ? stats->m2 / count / (mean_ns * mean_ns) : 0;
	return LAUNCH_NOISE * LAUNCH_NOISE * (1 + unevenness) / count;
}

static enum change_status judge_speed(const struct stats *base, const struct stats *new,
				      double threshold)
{
	double noise = relative_variance_of_average(base) + relative_variance_of_average(new);
	double factor = 1 + sqrt(threshold * threshold + noise);
	if (average_ns(new) > average_ns(base) * factor)
		return CHANGE_SLOWER;
	return average_ns(new) * factor < average_ns(base) ? CHANGE_FASTER : CHANGE_SAME;
}

static enum calls_status judge_calls(double base_calls, double new_calls, double length_ratio,
				     double threshold)
{
	double expected = base_calls * length_ratio;
	/* Less than one call of either run may be only where the run was cut off. */
	if (fabs(new_calls - expected) < fmax(1, length_ratio))
		return CALLS_SAME;
	if (new_calls > expected * (1 + threshold))
		return CALLS_MORE;
	return new_calls * (1 + threshold) < expected ? CALLS_FEWER : CALLS_SAME;
}

struct change change_measure(const struct pair *pair, double length_ratio, double threshold)
{
	const struct stats *base = &pair->halves[SIDE_BASE].stats;
	const struct stats *new = &pair->halves[SIDE_NEW].stats;
	double scale = isnan(length_ratio) ? 1 : length_ratio;
	struct change change = {
		.pair = pair,
		.scale = scale,
		.status = new->count ? CHANGE_NEW : CHANGE_GONE,
		.ratio = NAN,
		.calls_ratio = NAN,
		.change_ns = (double)new->total_ns / scale - (double)base->total_ns,
	};
	if (pair->match != MATCH_NONE) {
		double base_calls = (double)base->count;
		change.status = judge_speed(base, new, threshold);
		change.calls_status = judge_calls(base_calls, (double)new->count, scale, threshold);
		change.ratio = average_ns(new) / average_ns(base);
		change.calls_ratio = (double)new->count / scale / base_calls;
		change.from_speed_ns = base_calls * (average_ns(new) - average_ns(base));
	}
	change.from_calls_ns = change.change_ns - change.from_speed_ns;
	return change;
}

static void add_up(struct comparison *comparison, const struct change *change)
{
	const struct pair *pair = change->pair;
	comparison->status_counts[change->status]++;
	comparison->match_counts[pair->match]++;
	for (int side = 0; side < SIDE_COUNT; side++) {
		double total_ns = (double)pair->halves[side].stats.total_ns;
		comparison->total_ns[side] += total_ns;
		comparison->unshared_ns[side] += pair->match == MATCH_NONE ? total_ns : 0;
	}
	comparison->change_ns += change->change_ns;
	comparison->from_speed_ns += change->from_speed_ns;
	if (change->status == CHANGE_NEW)
		comparison->from_new_ns += change->change_ns;
	else if (change->status == CHANGE_GONE)
		comparison->from_gone_ns += change->change_ns;
	else
		comparison->from_calls_ns += change->from_calls_ns;
}

const Kprof__Kernel *change_kernel(const struct change *change)
{
	return change->pair->halves[change->status == CHANGE_GONE ? SIDE_BASE : SIDE_NEW].kernel;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left;
	const struct change *b = right;
	double a_ns = round(fabs(a->change_ns));
	double b_ns = round(fabs(b->change_ns));
	if (a_ns != b_ns)
		return a_ns > b_ns ? -1 : 1;
	uint64_t a_total_ns = a->pair->halves[SIDE_BASE].stats.total_ns;
	uint64_t b_total_ns = b->pair->halves[SIDE_BASE].stats.total_ns;
	if (a_total_ns != b_total_ns)
		return a_total_ns > b_total_ns ? -1 : 1;
	return strcmp(change_kernel(a)->name, change_kernel(b)->name);
}

int comparison_make(const struct pairs *pairs, double threshold_percent,
		    struct comparison *comparison)
{
	*comparison = (struct comparison){.threshold_percent = threshold_percent};
	comparison->changes = calloc(pairs->count + 1, sizeof(*comparison->changes));
	if (!comparison->changes || find_length_ratio(pairs, comparison) < 0)
		return -ENOMEM;
	for (; comparison->count < pairs->count; comparison->count++) {
		struct change *change = &comparison->changes[comparison->count];
		const struct pair *pair = &pairs->items[comparison->count];
		bool one_off = comparison->one_offs && has_equal_calls(pair);
		*change = change_measure(pair, one_off ? 1 : comparison->length_ratio,
					 threshold_percent / 100);
		comparison->unclear += change->status == CHANGE_SAME &&
				       change->ratio > 1 + threshold_percent / 100 + 1e-9;
		add_up(comparison, change);
	}
	qsort(comparison->changes, comparison->count, sizeof(*comparison->changes),
	      compare_changes);
	double shared_ns = comparison->total_ns[SIDE_BASE] - comparison->unshared_ns[SIDE_BASE];
	comparison->slowdown_percent =
		shared_ns > 0 ? 100 * comparison->from_speed_ns / shared_ns : NAN;
	return 0;
}

double comparison_unshared_share(const struct comparison *comparison, enum side side)
{
	return comparison->unshared_ns[side] / comparison->total_ns[side];
}

bool comparison_is_much_unshared(const struct comparison *comparison)
{
	double base = comparison_unshared_share(comparison, SIDE_BASE);
	double new = comparison_unshared_share(comparison, SIDE_NEW);
	return isfinite(base + new) && fmax(base, new) > NOTABLE_UNSHARED;
}

void comparison_release(struct comparison *comparison)
{
	free(comparison->changes);
	*comparison = (struct comparison){0};
}
