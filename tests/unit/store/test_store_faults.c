/* The whole life of a store, once for every allocation and every write that can fail in it. */
#include <errno.h>
#include <stdio.h>

#include "tests/unit/store/faults.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

/* A quick run or a sanitizer fails only every Nth call. N is prime, so no loop keeps step with it.
 */
#define QUICK_ALLOCATION_STRIDE 53
#define QUICK_WRITE_STRIDE 5
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define ALLOCATION_STRIDE 23
#else
#define ALLOCATION_STRIDE 1
#endif
/* A full run fails each of kprof's allocations, and a sample of the many that SQLite makes. */
#define SQLITE_ALLOCATION_STRIDE 11
/* Allocations are tried in several tests, so that none times out on a busy machine. */
#define ALLOCATION_PARTS 8

struct life {
	struct fixture fixture;
	struct sums kept;
	struct sums cleared;
	struct tally tally;
};

static int open_store(struct life *life)
{
	return fixture_open(&life->fixture);
}

static int send_first(struct life *life)
{
	return fixture_send(&life->fixture,
			    (struct test_batch){1, 1, .count = 2, .start_ns = FIXTURE_EPOCH_NS - 1},
			    &life->kept);
}

static int send_second(struct life *life)
{
	return fixture_send(&life->fixture,
			    (struct test_batch){1, 2, .count = 1, .start_ns = FIXTURE_EPOCH_NS,
						.goodbye = true},
			    &life->kept);
}

static int send_other(struct life *life)
{
	return fixture_send(&life->fixture,
			    (struct test_batch){2, 1, KPROF__KIND__KIND_RANGE, 1, FIXTURE_EPOCH_NS,
						.goodbye = true},
			    &life->cleared);
}

static bool is_other(const Kprof__Source *source, const void *context)
{
	(void)context;
	return source->pid == 2;
}

static int clear_other(struct life *life)
{
	Kprof__Cleared cleared = KPROF__CLEARED__INIT;
	int rc = store_begin(life->fixture.store, fixture_time(&life->fixture));
	if (rc == 0)
		rc = store_clear(life->fixture.store, is_other, NULL, &cleared);
	return rc == 0 ? store_commit(life->fixture.store) : rc;
}

static int settle(struct life *life)
{
	return fixture_settle(&life->fixture);
}

static int tally(struct life *life)
{
	return fixture_tally(&life->fixture, &life->tally);
}

static int expire(struct life *life)
{
	life->fixture.now_ns = FIXTURE_EPOCH_NS + 2 * DAY_NS;
	return fixture_settle(&life->fixture);
}

static int (*const steps[])(struct life *life) = {
	open_store, send_first, send_second, send_other, clear_other, settle, tally, expire,
};

static bool sums_equal(struct sums a, struct sums b)
{
	return a.count == b.count && a.total_ns == b.total_ns;
}

/* A step that fails is tried again, as the daemon does. Returns whether the fault struck. */
static bool live(enum fault fault, long nth, bool lasting)
{
	struct life life = {0};
	fixture_make(&life.fixture, (struct retention){STORE_MIN_DISK_BYTES, DAY_NS, DAY_NS, 0});
	faults_arm(fault, nth, lasting);
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		int rc = steps[i](&life);
		if (rc < 0 && !faults_disarm())
			ck_abort_msg("call %ld: step %zu gave %d with no fault", nth, i, rc);
		if (rc < 0 && (rc = steps[i](&life)) < 0)
			ck_abort_msg("call %ld: step %zu gave %d after the fault was over", nth, i,
				     rc);
	}
	bool struck = faults_disarm();

	const struct tally *tally = &life.tally;
	ck_assert_msg(
		sums_equal(tally->blocks, life.kept) && sums_equal(tally->minutes, life.kept) &&
			sums_equal(tally->hours, life.kept) && life.kept.count == 3 &&
			tally->lost == 2 && tally->sources == 1 && tally->names == 2,
		"call %ld: the store has %lu records, %lu in hours, %lu sources and %lu names", nth,
		tally->blocks.count, tally->hours.count, tally->sources, tally->names);
	if (fault == FAULT_WRITE) {
		fixture_close(&life.fixture);
		fixture_check_integrity(&life.fixture);
		ck_assert_int_eq(fixture_open(&life.fixture), 0);
		ck_assert_int_eq(fixture_tally(&life.fixture, &life.tally), 0);
		ck_assert_msg(sums_equal(tally->hours, life.kept) && tally->blocks.count == 0 &&
				      tally->minutes.count == 0,
			      "call %ld", nth);
	}
	fixture_destroy(&life.fixture);
	return struck;
}

static long live_with_each(enum fault fault, long nth, long stride, bool lasting)
{
	while (live(fault, nth, lasting))
		nth += stride;
	return nth;
}

START_TEST(any_allocation_may_fail)
{
	long stride = unit_is_quick() ? QUICK_ALLOCATION_STRIDE : ALLOCATION_STRIDE;
	faults_sample_sqlite(stride == 1 ? SQLITE_ALLOCATION_STRIDE : 1);
	ck_assert_int_gt(
		live_with_each(FAULT_ALLOCATION, 1 + _i * stride, ALLOCATION_PARTS * stride, false),
		1000);
}
END_TEST

static long write_stride(void)
{
	return unit_is_quick() ? QUICK_WRITE_STRIDE : 1;
}

START_TEST(any_write_may_fail)
{
	ck_assert_int_gt(live_with_each(FAULT_WRITE, 1, write_stride(), false), 100);
}
END_TEST

START_TEST(the_disk_may_fill_at_any_write)
{
	ck_assert_int_gt(live_with_each(FAULT_WRITE, 1, write_stride(), true), 100);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_allocation_may_fail, 0, ALLOCATION_PARTS);
	tcase_add_test(tests, any_write_may_fail);
	tcase_add_test(tests, the_disk_may_fill_at_any_write);
}
