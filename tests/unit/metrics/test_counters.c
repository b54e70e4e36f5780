/* The counters beside a real store in which writes and allocations fail. */
#include "daemon/metrics/counters.h"
#include "tests/unit/store/faults.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define RECORDS 5

static struct counts counts;

static int step(struct fixture *fixture, int number, struct sums *sent)
{
	struct test_batch sent_batch = {1, 1 + number / 2, .count = RECORDS,
					.start_ns = FIXTURE_EPOCH_NS + number * SECOND_NS};
	return number % 2 ? fixture_settle(fixture) : fixture_send(fixture, sent_batch, sent);
}

static void check_counts(struct sums sent)
{
	const struct totals *totals = &counts.totals;
	ck_assert_uint_eq(totals->stored[ORIGIN_NODE], 2 * RECORDS);
	ck_assert_uint_eq(totals->losses[ORIGIN_NODE][KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL], 2);
	struct kernel_totals by_gpu = {0};
	for (size_t i = 0; i < totals->gpu_count; i++)
		for (int kind = 0; kind < CLASS_COUNT; kind++)
			kernel_totals_add(&by_gpu, totals->gpus[i].classes[kind]);
	const struct top *top = &counts.tops[ORIGIN_NODE];
	struct kernel_totals by_kernel = top->other;
	for (size_t i = 0; i < top->count; i++)
		kernel_totals_add(&by_kernel, top->kernels[i].totals);
	ck_assert_uint_eq(by_gpu.launches, sent.count);
	ck_assert_uint_eq(by_gpu.ns, sent.total_ns);
	ck_assert_uint_eq(by_kernel.launches, sent.count);
	ck_assert_uint_eq(by_kernel.ns, sent.total_ns);
	/* The records do not overlap. */
	ck_assert_uint_eq(totals->gpus[0].busy_ns, sent.total_ns);
}

/* Returns whether the fault struck. */
static bool count_with_fault(enum fault fault, long nth)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct counters *counters = counters_new();
	store_observe(fixture.store, counters_observer(counters));

	struct sums sent = {0};
	faults_arm(fault, nth, false);
	for (int number = 0; number < 4; number++)
		if (step(&fixture, number, &sent) < 0)
			ck_assert_int_eq(step(&fixture, number, &sent), 0);
	bool struck = faults_disarm();
	/* As a client does that missed the acknowledgement. */
	ck_assert_int_eq(step(&fixture, 2, &(struct sums){0}), 0);
	ck_assert_int_eq(fixture_settle(&fixture), 0);

	counters_read(counters, &counts);
	check_counts(sent);
	fixture_destroy(&fixture);
	counters_free(counters);
	return struck;
}

START_TEST(a_record_counts_once_whichever_write_fails)
{
	long nth = 1;
	while (count_with_fault(FAULT_WRITE, nth))
		nth += 3;
	ck_assert_int_gt(nth, 40);
}
END_TEST

START_TEST(a_record_counts_once_whichever_allocation_fails)
{
	long nth = 1;
	while (count_with_fault(FAULT_ALLOCATION, nth))
		nth += 37;
	ck_assert_int_gt(nth, 500);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_record_counts_once_whichever_write_fails);
	tcase_add_test(tests, a_record_counts_once_whichever_allocation_fails);
}
