/* A wall clock that is wrong deletes nothing, and data still expires when its time has passed. */
#include "daemon/store/sqlite/db.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define TWO_YEARS_NS ((int64_t)(730 * DAY_NS))
#define RECORDS 9

static struct fixture fixture;

static void start(int64_t wall_error_ns)
{
	fixture_make(&fixture, (struct retention){0, 10 * DAY_NS, 10 * DAY_NS, 10 * DAY_NS});
	fixture.wall_error_ns = wall_error_ns;
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct test_batch batch = {1, 1, .count = RECORDS, .start_ns = fixture.now_ns,
				   .goodbye = true};
	ck_assert_int_eq(fixture_send(&fixture, batch, &(struct sums){0}), 0);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
}

static void check_after(uint64_t wait_ns, uint64_t records)
{
	fixture.now_ns += wait_ns;
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	struct tally tally;
	ck_assert_int_eq(fixture_tally(&fixture, &tally), 0);
	ck_assert_uint_eq(tally.blocks.count, records);
	ck_assert_uint_eq(tally.minutes.count, records);
	ck_assert_uint_eq(tally.hours.count, records);
}

static void check_expiry_in(uint64_t days)
{
	check_after(days * DAY_NS - MINUTE_NS, RECORDS);
	check_after(2 * MINUTE_NS, 0);
	fixture_destroy(&fixture);
}

static void restart(uint64_t downtime_ns, bool reboot)
{
	fixture_close(&fixture);
	fixture.now_ns += downtime_ns;
	fixture.boot += reboot;
	ck_assert_int_eq(fixture_open(&fixture), 0);
}

static const int64_t errors_ns[] = {TWO_YEARS_NS, -TWO_YEARS_NS};

START_TEST(a_clock_that_is_wrong_for_a_moment_changes_no_age)
{
	start(0);
	fixture.wall_error_ns = errors_ns[_i];
	check_after(3 * SECOND_NS, RECORDS);
	ck_assert_int_eq(store_take_clock_step_ns(fixture.store), errors_ns[_i]);
	check_after(SECOND_NS, RECORDS);
	ck_assert_int_eq(store_take_clock_step_ns(fixture.store), 0);
	fixture.wall_error_ns = 0;
	check_expiry_in(10);
}
END_TEST

START_TEST(a_store_that_began_under_a_wrong_clock_ages_like_any_other)
{
	start(errors_ns[_i]);
	fixture.wall_error_ns = 0;
	check_expiry_in(10);
}
END_TEST

START_TEST(a_boot_under_a_wrong_clock_changes_no_age)
{
	start(0);
	check_after(4 * DAY_NS, RECORDS);
	fixture.wall_error_ns = errors_ns[_i];
	restart(0, true);
	check_after(0, RECORDS);
	ck_assert_int_eq(store_take_clock_step_ns(fixture.store), errors_ns[_i]);
	fixture.wall_error_ns = 0;
	check_expiry_in(6);
}
END_TEST

START_TEST(time_between_daemons_counts_within_a_boot_but_not_across_one)
{
	start(0);
	restart(30 * DAY_NS, true);
	fixture.wall_error_ns = TWO_YEARS_NS;
	restart(3 * DAY_NS, false);
	check_expiry_in(7);
}
END_TEST

START_TEST(writers_that_share_a_file_do_not_count_time_twice)
{
	start(0);
	struct store *other;
	ck_assert_int_eq(store_open(fixture.file, &fixture.retention, fixture_time(&fixture),
				    &other, &(struct failure){0}),
			 0);
	for (int day = 0; day < 9; day++) {
		check_after(DAY_NS, RECORDS);
		ck_assert_int_ge(store_apply_retention(other, fixture_time(&fixture)), 0);
	}
	store_free(other);
	check_expiry_in(1);
}
END_TEST

/* Migration leaves the clock at 0, and the arrivals by the wall clock. */
START_TEST(the_clock_of_a_migrated_file_starts_at_its_last_arrival)
{
	start(0);
	fixture_close(&fixture);
	struct db db;
	db_open(&db, fixture.path, SQLITE_OPEN_READWRITE);
	ck_assert_int_eq(DB_RUN(&db, "UPDATE meta SET clock_ns = 0"), 0);
	db_close(&db);
	fixture.wall_error_ns = TWO_YEARS_NS;
	ck_assert_int_eq(fixture_open(&fixture), 0);
	check_expiry_in(10);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_clock_that_is_wrong_for_a_moment_changes_no_age, 0, 2);
	tcase_add_loop_test(tests, a_store_that_began_under_a_wrong_clock_ages_like_any_other, 0,
			    2);
	tcase_add_loop_test(tests, a_boot_under_a_wrong_clock_changes_no_age, 0, 2);
	tcase_add_test(tests, time_between_daemons_counts_within_a_boot_but_not_across_one);
	tcase_add_test(tests, writers_that_share_a_file_do_not_count_time_twice);
	tcase_add_test(tests, the_clock_of_a_migrated_file_starts_at_its_last_arrival);
}
