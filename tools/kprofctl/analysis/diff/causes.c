/* Tests a comparison for each cause of a change that does not mean slower kernels. */
#include "tools/kprofctl/analysis/diff/causes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

/* A cause that moves less than this share of the base's time is not worth a sentence. */
#define NOTABLE_SHARE 0.02
/* Like calls stand for their kernel if they have this share of its time in the base. */
#define MIN_LIKE_SHARE 0.2
/* An outlier is this many times as long as every other call of its kernel, in either run. */
#define OUTLIER_FACTOR 3
#define MIN_TRIALS 4
/* A kernel on trial is called less than this many times as often as the median shared one. */
#define TRIAL_CALLS 0.25
/* Work has only moved between kernels if the time of all other classes is steady within this. */
#define STEADY_SHARE 0.05

const char *const reason_names[REASON_COUNT] = {
	[REASON_SLOWER] = "slower",
	[REASON_FASTER] = "faster",
	[REASON_OUTLIER] = "outlier",
	[REASON_MIX] = "other mix",
	[REASON_SHAPES] = "other shapes",
	[REASON_MORE_CALLS] = "more calls",
	[REASON_FEWER_CALLS] = "fewer calls",
	[REASON_MORE_TIME] = "more time",
	[REASON_LESS_TIME] = "less time",
	[REASON_NEW] = "new",
	[REASON_GONE] = "gone",
	[REASON_SAME] = "same",
};

/* Libraries have many kernels for each operation of these classes, and choose by timing them. */
static const char *const tuned_classes[] = {"conv", "gemm"};

static double base_ns_of(const struct change *change)
{
	return (double)change->pair->halves[SIDE_BASE].stats.total_ns;
}

/* Returns whether `part` has the sign of `whole`, and is at least half of it. */
static bool explains(double part, double whole)
{
	return part * whole > 0 && 2 * fabs(part) >= fabs(whole);
}

double causes_outlier_ns(const struct stats *stats, const struct stats *other_side, double factor)
{
	if (stats->count < 3 || stats->max_ns == 0 || other_side->count == 0)
		return 0;
	double longest_ns = (double)stats->max_ns;
	double next_ns =
		fmax((double)stats_at_rank_ns(stats, stats->count - 1), (double)other_side->max_ns);
	if (longest_ns < factor * next_ns)
		return 0;
	return longest_ns - ((double)stats->total_ns - longest_ns) / (double)(stats->count - 1);
}

static double from_outlier_ns(const struct change *change)
{
	const struct stats *base = &change->pair->halves[SIDE_BASE].stats;
	const struct stats *new = &change->pair->halves[SIDE_NEW].stats;
	return causes_outlier_ns(new, base, OUTLIER_FACTOR) / change->scale -
	       causes_outlier_ns(base, new, OUTLIER_FACTOR);
}

static bool stands_for_kernel(const struct like_calls *like, const struct change *change)
{
	return like->base_ns > 0 && like->base_ns >= MIN_LIKE_SHARE * base_ns_of(change);
}

static double from_like_calls_ns(const struct like_calls *like, const struct change *change)
{
	if (!stands_for_kernel(like, change))
		return 0;
	return (like->new_ns / like->base_ns - 1) * base_ns_of(change);
}

static enum reason reason_of_speed(const struct change *change, const struct like_calls *like)
{
	if (change->status == CHANGE_SAME || change->from_speed_ns * change->change_ns < 0)
		return REASON_SAME;
	if (explains(from_outlier_ns(change), change->change_ns))
		return REASON_OUTLIER;
	if (like && base_ns_of(change) > 0 && !stands_for_kernel(like, change))
		return REASON_SHAPES;
	if (like && like->base_ns > 0 &&
	    !explains(from_like_calls_ns(like, change), change->from_speed_ns))
		return REASON_MIX;
	return change->status == CHANGE_SLOWER ? REASON_SLOWER : REASON_FASTER;
}

static enum reason reason_of_calls(const struct change *change)
{
	if (change->calls_status == CALLS_MORE && change->change_ns >= 0)
		return REASON_MORE_CALLS;
	if (change->calls_status == CALLS_FEWER && change->change_ns <= 0)
		return REASON_FEWER_CALLS;
	return REASON_SAME;
}

enum reason causes_reason(const struct change *change, const struct like_calls *like)
{
	if (change->pair->match == MATCH_NONE)
		return change->status == CHANGE_NEW ? REASON_NEW : REASON_GONE;
	enum reason of_speed = reason_of_speed(change, like);
	enum reason of_calls = reason_of_calls(change);
	if (of_speed == REASON_SAME)
		return of_calls;
	if (of_calls == REASON_SAME || fabs(change->from_speed_ns) >= fabs(change->from_calls_ns))
		return of_speed;
	return of_calls;
}

enum reason causes_reason_of_total(const struct change *change, double threshold_percent)
{
	if (change->pair->match == MATCH_NONE)
		return causes_reason(change, NULL);
	if (100 * fabs(change->change_ns) <= threshold_percent * base_ns_of(change))
		return REASON_SAME;
	return change->change_ns > 0 ? REASON_MORE_TIME : REASON_LESS_TIME;
}

static void find_mix(const struct comparison *comparison, struct causes *causes)
{
	struct like_calls all = {0};
	for (size_t i = 0; i < comparison->count; i++) {
		const struct change *change = &comparison->changes[i];
		const struct like_calls *like = &causes->like[i];
		all.base_ns += like->base_ns;
		all.new_ns += like->new_ns;
		if (base_ns_of(change) > 0)
			causes->from_mix_ns +=
				change->from_speed_ns - from_like_calls_ns(like, change);
	}
	double base_ns = comparison->total_ns[SIDE_BASE];
	causes->like_share = all.base_ns / (base_ns - comparison->unshared_ns[SIDE_BASE]);
	causes->like_slowdown_percent =
		causes->like_share >= 0.5 ? 100 * (all.new_ns / all.base_ns - 1) : NAN;
	causes->mix_matters = fabs(causes->from_mix_ns) > NOTABLE_SHARE * base_ns;
}

static bool makes_the_difference(double part_ns, const struct comparison *comparison)
{
	return explains(part_ns, comparison->change_ns) &&
	       fabs(part_ns) > NOTABLE_SHARE * comparison->total_ns[SIDE_BASE];
}

static void find_outlier(const struct comparison *comparison, struct causes *causes)
{
	for (size_t i = 0; i < comparison->count; i++) {
		double ns = from_outlier_ns(&comparison->changes[i]);
		if (makes_the_difference(ns, comparison) &&
		    fabs(ns) > fabs(causes->from_outlier_ns)) {
			causes->outlier = &comparison->changes[i];
			causes->from_outlier_ns = ns;
		}
	}
}

static bool is_of_class(const struct change *change, const char *class_name)
{
	return strcmp(change_kernel(change)->class_name, class_name) == 0;
}

static bool is_tuned(const struct change *change)
{
	for (size_t i = 0; i < ARRAY_LENGTH(tuned_classes); i++)
		if (is_of_class(change, tuned_classes[i]))
			return true;
	return false;
}

static bool is_only_on(const struct change *change, enum side side)
{
	return change->status == (side == SIDE_NEW ? CHANGE_NEW : CHANGE_GONE);
}

/* Returns whether the kernel has far fewer calls than the median of the shared kernels. */
static bool is_rare(const struct comparison *comparison, const struct change *change,
		    enum side side)
{
	double calls = (double)change->pair->halves[side].stats.count;
	size_t shared = 0, busier = 0;
	for (size_t i = 0; i < comparison->count; i++) {
		const struct pair *pair = comparison->changes[i].pair;
		if (pair->match != MATCH_NONE) {
			shared++;
			busier += calls < TRIAL_CALLS * (double)pair->halves[side].stats.count;
		}
	}
	return shared && 2 * busier >= shared;
}

/*
 * cuDNN and cuBLAS try many kernels a few times each. Triton tries variants of one kernel, of which
 * the other side has only the one that won.
 */
static void find_trials(const struct comparison *comparison, const struct breakdown *variants,
			struct causes *causes)
{
	enum side side = comparison->change_ns > 0 ? SIDE_NEW : SIDE_BASE;
	size_t trials = 0;
	double ns = 0;
	for (size_t i = 0; i < comparison->count; i++) {
		const struct change *change = &comparison->changes[i];
		if (is_only_on(change, side) && is_tuned(change) &&
		    is_rare(comparison, change, side)) {
			trials++;
			ns += change->change_ns;
		}
	}
	for (size_t first = 0, count; first < variants->count; first += count) {
		const struct part *parts = &variants->parts[first];
		count = breakdown_kernel_parts(variants, first);
		size_t own = 0;
		double own_ns = 0;
		for (size_t i = 0; i < count; i++) {
			if (is_only_on(&parts[i].change, side)) {
				own++;
				own_ns += parts[i].change.change_ns;
			}
		}
		if (own < count && own > 2 * (count - own)) {
			trials += own;
			ns += own_ns;
		}
	}
	if (trials >= MIN_TRIALS && makes_the_difference(ns, comparison)) {
		causes->trials = trials;
		causes->trial_side = side;
		causes->from_trials_ns = ns;
	}
}

/* Two runs that each tuned themselves may have chosen other kernels for the same operations. */
static void find_swap(const struct comparison *comparison, const char *class_name,
		      struct causes *causes)
{
	double in_ns = 0, out_ns = 0, others_ns = 0, others_change_ns = 0;
	for (size_t i = 0; i < comparison->count; i++) {
		const struct change *change = &comparison->changes[i];
		if (!is_tuned(change)) {
			others_ns += base_ns_of(change);
			others_change_ns += fabs(change->change_ns);
		}
		if (!is_of_class(change, class_name) || change->calls_status == CALLS_SAME)
			continue;
		if (change->change_ns > 0)
			in_ns += change->change_ns;
		else
			out_ns += change->change_ns;
	}
	double moved_ns = fmin(in_ns, -out_ns);
	if (others_change_ns < STEADY_SHARE * others_ns &&
	    moved_ns > NOTABLE_SHARE * comparison->total_ns[SIDE_BASE] &&
	    moved_ns > fmin(causes->swapped_in_ns, -causes->swapped_out_ns)) {
		causes->swapped_class = class_name;
		causes->swapped_in_ns = in_ns;
		causes->swapped_out_ns = out_ns;
	}
}

int causes_find(const struct comparison *comparison, const struct diff_sides *sides,
		struct causes *causes)
{
	*causes = (struct causes){.like = calloc(comparison->count + 1, sizeof(*causes->like))};
	struct breakdown shapes = {0};
	struct breakdown variants = {0};
	int rc = causes->like ? 0 : -ENOMEM;
	if (rc == 0 && sides->has_shapes)
		rc = breakdown_make(comparison, sides->shapes, BREAKDOWN_SHAPE, &shapes);
	if (rc == 0 && sides->has_shapes)
		rc = breakdown_make(comparison, sides->shapes, BREAKDOWN_VARIANT, &variants);
	if (rc == 0) {
		like_calls_find(comparison, &shapes, causes->like);
		find_mix(comparison, causes);
		find_outlier(comparison, causes);
		find_trials(comparison, &variants, causes);
		for (size_t i = 0; i < ARRAY_LENGTH(tuned_classes); i++)
			find_swap(comparison, tuned_classes[i], causes);
	}
	breakdown_release(&shapes);
	breakdown_release(&variants);
	return rc;
}

void causes_release(struct causes *causes)
{
	free(causes->like);
	*causes = (struct causes){0};
}
