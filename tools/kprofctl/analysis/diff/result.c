/* Runs the comparisons of kernels, self times, steps and copies. */
#include "tools/kprofctl/analysis/diff/result.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* The new pairs have only counts and sums, and borrow their names. */
static int compare_self_times(struct diff_result *result, double threshold_percent)
{
	struct pairs *pairs = &result->self_pairs;
	pairs->items = calloc(result->pairs.count + 1, sizeof(*pairs->items));
	if (!pairs->items)
		return -ENOMEM;
	for (; pairs->count < result->pairs.count; pairs->count++) {
		struct pair *pair = &pairs->items[pairs->count];
		*pair = result->pairs.items[pairs->count];
		for (int side = 0; side < SIDE_COUNT; side++) {
			struct stats *stats = &pair->halves[side].stats;
			uint64_t ns = stats->self_count == stats->count ? stats->self_ns
									: stats->total_ns;
			double share =
				ns < stats->total_ns ? (double)ns / (double)stats->total_ns : 1;
			*stats = (struct stats){.count = stats->count,
						.total_ns = ns,
						.m2 = stats->m2 * share * share};
		}
	}
	return comparison_make(pairs, threshold_percent, &result->self_comparison);
}

static double copy_change_ns(const struct diff_result *result)
{
	const struct stats *copies = result->sides->copies;
	if (!result->sides->is_whole)
		return NAN;
	/* Equally many copies in runs of different lengths are those of start-up. */
	double scale = result->comparison.length_ratio;
	if (isnan(scale) || copies[SIDE_BASE].count == copies[SIDE_NEW].count)
		scale = 1;
	return (double)copies[SIDE_NEW].total_ns / scale - (double)copies[SIDE_BASE].total_ns;
}

static enum breakdown_key breakdown_key_of(enum group_key by)
{
	if (by == GROUP_CLASS)
		return BREAKDOWN_CLASS;
	if (by == GROUP_USER)
		return BREAKDOWN_USER;
	return by == GROUP_SHAPE ? BREAKDOWN_SHAPE : BREAKDOWN_RANGE;
}

int diff_result_make(const struct diff_sides *sides, enum group_key by, double threshold_percent,
		     struct diff_result *result)
{
	*result = (struct diff_result){.sides = sides,
				       .by = by,
				       .has_self = diff_sides_have_kind(sides, "range"),
				       .step_change_percent = NAN};
	int rc = pairs_find(sides->kernels, &result->pairs);
	if (rc == 0)
		rc = comparison_make(&result->pairs, threshold_percent, &result->comparison);
	if (rc == 0 && result->has_self)
		rc = compare_self_times(result, threshold_percent);
	if (rc == 0 && !result->has_self)
		rc = causes_find(&result->comparison, sides, &result->causes);
	if (rc == 0 && by != GROUP_KERNEL)
		rc = breakdown_make(&result->comparison, diff_sides_groups(sides, by),
				    breakdown_key_of(by), &result->breakdown);
	result->copy_change_ns = copy_change_ns(result);
	for (int side = 0; side < SIDE_COUNT; side++)
		result->steps[side] = steps_mean(&sides->steps[side]);
	double base_ns = (double)result->steps[SIDE_BASE].duration_ns;
	double new_ns = (double)result->steps[SIDE_NEW].duration_ns;
	if (base_ns > 0 && new_ns > 0)
		result->step_change_percent = 100 * (new_ns - base_ns) / base_ns;
	return rc;
}

const struct comparison *diff_result_shown(const struct diff_result *result)
{
	return result->has_self ? &result->self_comparison : &result->comparison;
}

enum reason diff_result_reason(const struct diff_result *result, const struct change *change)
{
	if (result->has_self)
		return causes_reason(change, NULL);
	return causes_reason(change, &result->causes.like[change - result->comparison.changes]);
}

double diff_result_step_change_ns(const struct diff_result *result, enum step_metric metric)
{
	if (isnan(result->step_change_percent))
		return NAN;
	return (double)result->steps[SIDE_NEW].parts[metric] -
	       (double)result->steps[SIDE_BASE].parts[metric];
}

const char *diff_result_idle_cause(const struct diff_result *result)
{
	double idle_ns = diff_result_step_change_ns(result, STEP_IDLE);
	const char *name = NULL;
	double largest_share = 0.5;
	for (int cause = 0; idle_ns != 0 && cause < IDLE_CAUSE_COUNT; cause++) {
		double share =
			diff_result_step_change_ns(result, steps_metric_of_cause(cause)) / idle_ns;
		if (share > largest_share) {
			largest_share = share;
			name = idle_cause_name(cause);
		}
	}
	return name;
}

void diff_result_release(struct diff_result *result)
{
	breakdown_release(&result->breakdown);
	causes_release(&result->causes);
	comparison_release(&result->self_comparison);
	comparison_release(&result->comparison);
	free(result->self_pairs.items);
	pairs_release(&result->pairs);
	*result = (struct diff_result){0};
}
