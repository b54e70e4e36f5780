/* Tests which kernels get a Prometheus series of their own as jobs come and go. */
#include "daemon/metrics/ranking.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"

#define START_NS (1767225600 * SECOND_NS)
#define FOLD_NS (5 * SECOND_NS)

static void add(struct ranking *ranking, uint64_t id, uint64_t ns)
{
	ranking_add(ranking, id, "kernel", CLASS_OTHER, (struct kernel_totals){1, ns});
}

static const struct top_kernel *find(const struct top *top, uint64_t id)
{
	for (size_t i = 0; i < top->count; i++)
		if (top->kernels[i].id == id)
			return &top->kernels[i];
	return NULL;
}

static uint64_t total_ns(const struct top *top)
{
	uint64_t ns = top->other.ns + top->retired.ns;
	for (size_t i = 0; i < top->count; i++)
		ns += top->kernels[i].totals.ns;
	return ns;
}

/* What Prometheus's increase() sees: the growth of lasting series, and new kernels from zero. */
static uint64_t growth_ns(const struct top *before, const struct top *after, uint64_t latest_s)
{
	ck_assert_uint_ge(after->other.ns, before->other.ns);
	ck_assert(after->retired.ns == before->retired.ns || after->retired_s > latest_s);
	uint64_t ns = after->other.ns - before->other.ns;
	for (size_t i = 0; i < after->count; i++) {
		const struct top_kernel *kernel = &after->kernels[i];
		const struct top_kernel *old = find(before, kernel->id);
		ck_assert(old ? old->since_s == kernel->since_s &&
					  old->totals.ns <= kernel->totals.ns
			      : kernel->since_s > latest_s);
		ns += kernel->totals.ns - (old ? old->totals.ns : 0);
	}
	return ns;
}

START_TEST(values_and_rates_add_up_as_kernels_come_go_and_return)
{
	struct ranking ranking = {.places = 10};
	uint64_t seed = 1;
	uint64_t all_ns = 0;
	for (uint64_t fold = 0; fold < 600; fold++) {
		struct top before = ranking.top;
		uint64_t latest_s = ranking.stamp_s;
		add(&ranking, unit_random(&seed) % 60, SECOND_NS);
		ranking_discard(&ranking);
		uint64_t added_ns = 0;
		for (int i = 0; i < 30; i++) {
			uint64_t ns = unit_random(&seed) % 1000;
			add(&ranking, fold / 50 % 3 * 20 + unit_random(&seed) % 20, ns);
			added_ns += ns;
		}
		/* Once, the clock is set back. */
		ranking_commit(&ranking, START_NS + fold % 400 * FOLD_NS);
		all_ns += added_ns;
		ck_assert_uint_eq(total_ns(&ranking.top), all_ns);
		ck_assert_uint_eq(growth_ns(&before, &ranking.top, latest_s), added_ns);
		ck_assert_uint_eq(ranking.top.count, 10);
	}
	ck_assert_uint_gt(ranking.top.retired.ns, all_ns / 4);
	ranking_release(&ranking);
}
END_TEST

START_TEST(a_new_job_displaces_one_that_ran_for_a_day)
{
	struct ranking ranking = {.places = 1};
	uint64_t now_ns = START_NS;
	for (; now_ns < START_NS + DAY_NS; now_ns += FOLD_NS) {
		add(&ranking, 1, 1000);
		add(&ranking, 2, now_ns == START_NS ? 900 : 1200);
		ranking_commit(&ranking, now_ns);
	}
	ck_assert_msg(ranking.top.retired_s == 0, "a near tie changed the top");
	for (; now_ns < START_NS + DAY_NS + 3 * MINUTE_NS; now_ns += FOLD_NS) {
		add(&ranking, 3, 1000);
		ranking_commit(&ranking, now_ns);
	}
	ck_assert_ptr_nonnull(find(&ranking.top, 3));
	ranking_release(&ranking);
}
END_TEST

START_TEST(endless_new_names_make_few_series)
{
	struct ranking ranking = {.places = 10};
	size_t series = 0;
	uint64_t id = 0;
	for (uint64_t fold = 0; fold < 40; fold++) {
		for (int i = 0; i < 10; i++)
			add(&ranking, ++id, UINT64_C(1) << fold);
		struct top before = ranking.top;
		ranking_commit(&ranking, START_NS + fold * FOLD_NS);
		for (size_t i = 0; i < ranking.top.count; i++)
			series += !find(&before, ranking.top.kernels[i].id);
	}
	/* The first ten, a burst of twenty, and one in ten seconds. */
	ck_assert_uint_eq(series, 10 + 20 + 19);
	ranking_release(&ranking);
}
END_TEST

START_TEST(heavy_kernels_are_found_among_more_names_than_it_keeps)
{
	struct ranking ranking = {.places = 10};
	for (uint64_t id = 1; id <= 30000; id++)
		add(&ranking, id, id % 3000 == 1 ? 1000 : 1);
	ranking_commit(&ranking, START_NS);
	for (uint64_t id = 1; id <= 30000; id += 3000)
		ck_assert_ptr_nonnull(find(&ranking.top, id));
	ck_assert_uint_eq(ranking.top.other.launches, 29990);
	ck_assert_uint_le(ranking_size(&ranking), 8192);
	ranking_release(&ranking);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, values_and_rates_add_up_as_kernels_come_go_and_return);
	tcase_add_test(tests, a_new_job_displaces_one_that_ran_for_a_day);
	tcase_add_test(tests, endless_new_names_make_few_series);
	tcase_add_test(tests, heavy_kernels_are_found_among_more_names_than_it_keeps);
}
