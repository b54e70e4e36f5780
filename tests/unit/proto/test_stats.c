/* Tests the statistics of durations, and their merging. */
#include <math.h>
#include <stdlib.h>

#include "proto/model/stats.h"
#include "tests/unit/unit.h"

#define DURATIONS 2000
#define PARTS 7

static int compare(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

START_TEST(a_bucket_is_32_log2)
{
	ck_assert_uint_eq(histogram_bucket(0), 0);
	ck_assert_uint_eq(histogram_bucket(1), 1);
	ck_assert_uint_eq(histogram_bucket(1024), 321);
	ck_assert_uint_eq(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
	for (uint64_t ns = 1; ns < 300000; ns++)
		if (histogram_bucket(ns) != 1 + (unsigned)floorl(32 * log2l(ns)))
			ck_abort_msg("wrong bucket for %lu", ns);
}
END_TEST

START_TEST(the_fast_way_finds_every_edge_of_a_bucket)
{
	for (unsigned bucket = 1; bucket < HISTOGRAM_BUCKETS; bucket++) {
		uint64_t edge_ns = 0;
		for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
			if (histogram_search_bucket(edge_ns | bit) < bucket)
				edge_ns |= bit;
		/* The corrections change at each 64th of a doubling. */
		uint64_t part_ns = (UINT64_C(64) + bucket % 64) << bucket / 64 >> 6;
		for (uint64_t near = 0; near < 3; near++) {
			ck_assert(histogram_bucket(edge_ns + near - 1) ==
				  histogram_search_bucket(edge_ns + near - 1));
			ck_assert(histogram_bucket(part_ns + near - 1) ==
				  histogram_search_bucket(part_ns + near - 1));
		}
	}
}
END_TEST

START_TEST(known_durations_give_known_statistics)
{
	static const uint64_t durations[] = {2000, 4000, 4000, 4000, 5000, 5000, 7000, 9000};
	struct stats stats = {0};
	for (size_t i = 0; i < 8; i++)
		stats_add(&stats, durations[i]);
	ck_assert_uint_eq(stats.total_ns, 40000);
	ck_assert_uint_eq(stats_average_ns(&stats), 5000);
	ck_assert_uint_eq(stats_stddev_ns(&stats), 2000);
	ck_assert_double_eq_tol((double)stats_percentile_ns(&stats, 50), 4000, 45);
	ck_assert_uint_eq(stats_percentile_ns(&stats, 99), 9000);
	stats_release(&stats);
}
END_TEST

static void merge_through_message(struct stats *into, struct stats *part)
{
	Kprof__Statistics *message = stats_to_message(part);
	stats_release(part);
	ck_assert_int_eq(stats_from_message(message, part), 0);
	ck_assert_int_eq(stats_merge(into, part), 0);
	stats_release(part);
	kprof__statistics__free_unpacked(message, NULL);
}

START_TEST(any_split_merges_to_the_same_statistics)
{
	uint64_t seed = (uint64_t)_i;
	uint64_t durations[DURATIONS];
	struct stats whole = {0};
	struct stats parts[PARTS] = {0};
	unsigned spread = 1 + unit_random(&seed) % 40;
	for (size_t i = 0; i < DURATIONS; i++) {
		durations[i] = unit_random(&seed) >> (24 + unit_random(&seed) % spread);
		stats_add(&whole, durations[i]);
		stats_add(&parts[unit_random(&seed) % (1 + _i % PARTS)], durations[i]);
	}
	struct stats merged = {0};
	for (size_t i = 0; i < PARTS; i++)
		merge_through_message(&merged, &parts[i]);

	qsort(durations, DURATIONS, sizeof(*durations), compare);
	ck_assert_uint_eq(merged.count, DURATIONS);
	ck_assert_uint_eq(merged.total_ns, whole.total_ns);
	ck_assert_uint_eq(merged.min_ns, durations[0]);
	ck_assert_uint_eq(merged.max_ns, durations[DURATIONS - 1]);
	ck_assert_double_eq_tol(merged.m2 / whole.m2, 1, 1e-9);
	for (unsigned percent = 1; percent <= 100; percent++) {
		uint64_t estimate = stats_percentile_ns(&merged, percent);
		size_t rank = DURATIONS / 100 * percent;
		double truth = (double)durations[rank - 1];
		ck_assert_uint_eq(estimate, stats_percentile_ns(&whole, percent));
		ck_assert_double_le(fabs((double)estimate - truth), truth * 0.011 + 1);
	}
	stats_release(&whole);
	stats_release(&merged);
}
END_TEST

START_TEST(a_total_stops_at_the_top_instead_of_wrapping)
{
	struct stats stats = {0};
	for (int i = 0; i < 3; i++)
		stats_add(&stats, INT64_MAX);
	ck_assert_uint_eq(stats.total_ns, UINT64_MAX);
	stats_release(&stats);
}
END_TEST

START_TEST(a_deviation_stays_within_the_range)
{
	const struct stats stats = {.count = 2, .min_ns = 5, .max_ns = 12, .m2 = 1e300};
	ck_assert_uint_eq(stats_stddev_ns(&stats), 7);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_deviation_stays_within_the_range);
	tcase_add_test(tests, a_bucket_is_32_log2);
	tcase_add_test(tests, the_fast_way_finds_every_edge_of_a_bucket);
	tcase_add_test(tests, known_durations_give_known_statistics);
	tcase_add_loop_test(tests, any_split_merges_to_the_same_statistics, 0, 50);
	tcase_add_test(tests, a_total_stops_at_the_top_instead_of_wrapping);
}
