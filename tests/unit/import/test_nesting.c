/* Tests the depths and self times of imported ranges. */
#include "tests/unit/unit.h"
#include "tools/kprofctl/import/spool/nesting.h"

#define RANGES_MAX (2 * NESTING_DEPTH_MAX)

static struct spool_row results[RANGES_MAX];

static int keep_result(void *context, const struct spool_row *row)
{
	(void)context;
	results[row->values[COLUMN_SHAPE]] = *row;
	return 0;
}

static struct nesting nesting = {.sink.take = keep_result};

static void add(uint64_t number, uint64_t start_ns, uint64_t end_ns)
{
	struct spool_row row = {.values = {[COLUMN_SHAPE] = number,
					   [COLUMN_START] = start_ns,
					   [COLUMN_DURATION] = end_ns - start_ns}};
	ck_assert_int_eq(nesting_add(&nesting, &row), 0);
}

static void expect(uint64_t number, uint64_t depth, uint64_t self_ns)
{
	ck_assert(!results[number].lost);
	ck_assert_uint_eq(results[number].values[COLUMN_DEPTH], depth);
	ck_assert_uint_eq(results[number].values[COLUMN_SELF], self_ns);
}

START_TEST(self_time_leaves_out_the_children)
{
	add(0, 0, 100);
	add(1, 10, 40);
	add(2, 10, 40);
	add(3, 40, 70);
	add(4, 50, 50);
	add(5, 100, 105);
	ck_assert_int_eq(nesting_finish(&nesting), 0);
	expect(0, 0, 40);
	expect(1, 1, 0);
	expect(2, 2, 30);
	expect(3, 1, 30);
	expect(4, 2, 0);
	expect(5, 0, 5);
}
END_TEST

START_TEST(a_chain_of_crossing_ranges_does_not_pile_up)
{
	for (uint64_t i = 0; i < RANGES_MAX; i++)
		add(i, 10 * i, 10 * i + 15);
	ck_assert_int_eq(nesting_finish(&nesting), 0);
	expect(0, 0, 10);
	expect(RANGES_MAX - 2, 1, 10);
	expect(RANGES_MAX - 1, 1, 15);
}
END_TEST

START_TEST(a_range_that_is_too_deep_is_counted_as_lost)
{
	for (uint64_t i = 0; i <= NESTING_DEPTH_MAX; i++)
		add(i, 0, 9);
	ck_assert_int_eq(nesting_finish(&nesting), 0);
	expect(NESTING_DEPTH_MAX - 1, NESTING_DEPTH_MAX - 1, 9);
	ck_assert(results[NESTING_DEPTH_MAX].lost);
	ck_assert_int_eq(results[NESTING_DEPTH_MAX].cause, KPROF__LOSS_CAUSE__LOSS_LIMIT);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, self_time_leaves_out_the_children);
	tcase_add_test(tests, a_chain_of_crossing_ranges_does_not_pile_up);
	tcase_add_test(tests, a_range_that_is_too_deep_is_counted_as_lost);
}
