/*
 * Finds the calls of a kernel that do the same amount of work in both runs.
 *
 * The launch shape tells most sizes apart, but a persistent kernel has one grid for all of them,
 * and the rollups keep no shapes. So calls are also split into peaks, wherever no call of either
 * run lies within a factor of two and both runs have calls on both sides:
 *
 *     base   ||||||||              ||        decode and prefill stay where they are,
 *     new    |||||                 |||||     and only their shares change
 *
 * A slower kernel moves its peaks, which shows within each one or leaves a peak to one run alone.
 */
#include "tools/kprofctl/analysis/diff/like_calls.h"

#include <string.h>

/* A peak has at least this many calls, and this share of them, in each run. */
#define MIN_PEAK_CALLS 3
#define MIN_PEAK_SHARE 0.01

struct peak {
	double calls[SIDE_COUNT];
	double ns[SIDE_COUNT];
};

static bool is_peak(const double calls[SIDE_COUNT], const struct pair *pair)
{
	for (int side = 0; side < SIDE_COUNT; side++)
		if (calls[side] < MIN_PEAK_CALLS ||
		    calls[side] < MIN_PEAK_SHARE * (double)pair->halves[side].stats.count)
			return false;
	return true;
}

static double calls_in(const struct stats *stats, unsigned bucket)
{
	const struct histogram *histogram = &stats->histogram;
	unsigned place = bucket - histogram->first;
	return place < histogram->length ? (double)histogram->counts[place] : 0;
}

/* Returns the first bucket from `bucket` on that either side has calls in, or HISTOGRAM_BUCKETS. */
static unsigned next_bucket(const struct pair *pair, unsigned bucket)
{
	while (bucket < HISTOGRAM_BUCKETS &&
	       calls_in(&pair->halves[SIDE_BASE].stats, bucket) == 0 &&
	       calls_in(&pair->halves[SIDE_NEW].stats, bucket) == 0)
		bucket++;
	return bucket;
}

/* Adds the pair's peaks to *like, and returns false with nothing added if there is only one. */
static bool add_peaks(const struct pair *pair, struct like_calls *like)
{
	struct peak peak = {0}, all = {0};
	double left[SIDE_COUNT];
	double base_calls_at_new_ns = 0;
	size_t peaks = 0;
	for (unsigned bucket = next_bucket(pair, 0), next; bucket < HISTOGRAM_BUCKETS;
	     bucket = next) {
		for (int side = 0; side < SIDE_COUNT; side++) {
			const struct stats *stats = &pair->halves[side].stats;
			double calls = calls_in(stats, bucket);
			double ns = calls * (double)histogram_bucket_value_ns(bucket);
			peak.calls[side] += calls;
			peak.ns[side] += ns;
			all.calls[side] += calls;
			all.ns[side] += ns;
			left[side] = (double)stats->count - all.calls[side];
		}
		next = next_bucket(pair, bucket + 1);
		if (next < HISTOGRAM_BUCKETS &&
		    (next - bucket <= HISTOGRAM_STEPS || !is_peak(peak.calls, pair) ||
		     !is_peak(left, pair)))
			continue;
		base_calls_at_new_ns +=
			peak.calls[SIDE_BASE] * peak.ns[SIDE_NEW] / peak.calls[SIDE_NEW];
		peak = (struct peak){0};
		peaks++;
	}
	if (peaks < 2)
		return false;
	/* The buckets only estimate the durations, so the new run's exact total corrects them. */
	like->base_ns += (double)pair->halves[SIDE_BASE].stats.total_ns;
	like->new_ns += base_calls_at_new_ns * (double)pair->halves[SIDE_NEW].stats.total_ns /
			all.ns[SIDE_NEW];
	return true;
}

static void add_pair(const struct change *change, struct like_calls *like)
{
	const struct pair *pair = change->pair;
	if (pair->match == MATCH_NONE)
		return;
	/* The length of a collective, or of a host's range or call, is mostly waiting. */
	const Kprof__Kernel *kernel = change_kernel(change);
	bool follows_size = strcmp(kernel->kind, "kernel") == 0 &&
			    strcmp(kernel->class_name, "communication") != 0;
	if (follows_size && add_peaks(pair, like))
		return;
	double base_ns = (double)pair->halves[SIDE_BASE].stats.total_ns;
	like->base_ns += base_ns;
	like->new_ns += base_ns + change->from_speed_ns;
}

static bool have_grids(const struct part *parts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!parts[i].keys->shape || !parts[i].keys->shape->n_grid)
			return false;
	return true;
}

void like_calls_find(const struct comparison *comparison, const struct breakdown *shapes,
		     struct like_calls *like)
{
	for (size_t i = 0; i < comparison->count; i++)
		add_pair(&comparison->changes[i], &like[i]);
	for (size_t first = 0, count; first < shapes->count; first += count) {
		const struct part *parts = &shapes->parts[first];
		count = breakdown_kernel_parts(shapes, first);
		if (!have_grids(parts, count))
			continue;
		struct like_calls *of_kernel = &like[parts->kernel - comparison->changes];
		*of_kernel = (struct like_calls){0};
		for (size_t i = 0; i < count; i++)
			add_pair(&parts[i].change, of_kernel);
	}
}
