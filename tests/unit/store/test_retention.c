/* What the store keeps, on a simulated clock. */
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define MAX_DISK_BYTES (UINT64_C(12) << 20)
#define JOBS_PER_DAY 2
#define DAYS 365
#define RECORDS_PER_BATCH 8000

static void send_job(struct fixture *fixture, uint32_t job, size_t count, struct sums *sent)
{
	for (uint64_t number = 1; number <= 2; number++) {
		struct test_batch sent_batch = {job, number, .count = count,
						.start_ns = fixture->now_ns + number * MINUTE_NS,
						.goodbye = number == 2};
		ck_assert_int_eq(fixture_send(fixture, sent_batch, sent), 0);
		ck_assert_uint_le(file_disk_bytes(fixture->file),
				  fixture->retention.max_disk_bytes);
	}
	ck_assert_int_eq(fixture_settle(fixture), 0);
	ck_assert_uint_le(file_disk_bytes(fixture->file), fixture->retention.max_disk_bytes);
}

static struct tally tally_of(struct fixture *fixture)
{
	struct tally tally;
	ck_assert_int_eq(fixture_tally(fixture, &tally), 0);
	return tally;
}

static struct tally tally_after(struct fixture *fixture, uint64_t days)
{
	fixture->now_ns += days * DAY_NS;
	ck_assert_int_eq(fixture_settle(fixture), 0);
	return tally_of(fixture);
}

START_TEST(a_year_stays_under_the_cap_with_exact_statistics_and_then_leaves_nothing)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){MAX_DISK_BYTES, 0, 14 * DAY_NS, 400 * DAY_NS});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	const uint64_t jobs = DAYS * JOBS_PER_DAY;
	const uint64_t job_records = 2 * RECORDS_PER_BATCH;
	struct sums sent = {0};
	for (uint32_t job = 0; job < jobs; job++) {
		send_job(&fixture, job, RECORDS_PER_BATCH, &sent);
		fixture.now_ns += DAY_NS / JOBS_PER_DAY;
	}

	struct tally tally = tally_after(&fixture, 0);
	ck_assert_uint_eq(tally.hours.count, jobs * job_records);
	ck_assert_uint_eq(tally.hours.total_ns, sent.total_ns);
	ck_assert_uint_eq(tally.lost, 2 * jobs);
	ck_assert_uint_eq(tally.minutes.count, job_records * 14 * JOBS_PER_DAY);
	ck_assert_uint_lt(tally.blocks.count, sent.count / 3);
	ck_assert_uint_gt(tally.blocks.count, sent.count / 10);
	fixture_check_integrity(&fixture);

	/* The last 100 days of work are now the only ones within 400 days. */
	tally = tally_after(&fixture, 300);
	ck_assert_uint_eq(tally.sources, 100 * JOBS_PER_DAY);
	ck_assert_uint_eq(tally.names, tally.sources * FIXTURE_MAX_NAMES);
	ck_assert_uint_eq(tally.hours.count, tally.sources * job_records);
	ck_assert_uint_eq(tally.minutes.count, 0);

	tally = tally_after(&fixture, 100);
	ck_assert_uint_eq(tally.sources + tally.names + tally.hours.count + tally.blocks.count, 0);
	fixture_close(&fixture);
	ck_assert_int_eq(fixture_open(&fixture), 0);
	ck_assert_uint_lt(file_disk_bytes(fixture.file), 512 << 10);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(the_cap_outranks_retention_and_takes_minutes_before_hours)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){.max_disk_bytes = STORE_MIN_DISK_BYTES});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct sums sent = {0};
	struct tally tally = {0};
	bool saw_only_minutes_go = false;
	uint32_t job = 0;
	while (tally.hours.count == sent.count) {
		for (uint32_t end = job + 400; job < end; job++, fixture.now_ns += HOUR_NS)
			send_job(&fixture, job, 64, &sent);
		tally = tally_of(&fixture);
		ck_assert(tally.minutes.count == sent.count ||
			  tally.blocks.count < sent.count / 100);
		saw_only_minutes_go |=
			tally.minutes.count < sent.count && tally.hours.count == sent.count;
	}
	ck_assert(saw_only_minutes_go);
	ck_assert_uint_lt(tally.minutes.count, sent.count / 100);
	ck_assert_uint_lt(tally.sources, job);
	ck_assert_uint_gt(tally.sources, job / 2);
	ck_assert_uint_le(tally.names, tally.sources * FIXTURE_MAX_NAMES);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(a_lower_cap_shrinks_the_file)
{
	struct fixture fixture;
	fixture_make(&fixture,
		     (struct retention){.max_disk_bytes = 4 * (uint64_t)STORE_MIN_DISK_BYTES});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct sums sent = {0};
	for (uint32_t job = 0; file_disk_bytes(fixture.file) < 2 * (uint64_t)STORE_MIN_DISK_BYTES;
	     job++)
		send_job(&fixture, job, BLOCK_MAX_RECORDS, &sent);

	fixture.retention.max_disk_bytes = STORE_MIN_DISK_BYTES;
	store_set_retention(fixture.store, &fixture.retention);
	ck_assert_uint_eq(tally_after(&fixture, 0).hours.total_ns, sent.total_ns);
	ck_assert_uint_le(file_disk_bytes(fixture.file), STORE_MIN_DISK_BYTES);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(age_counts_from_arrival)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0, DAY_NS, 2 * DAY_NS, 3 * DAY_NS});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct sums sent = {0};
	ck_assert_int_eq(
		fixture_send(&fixture,
			     (struct test_batch){1, 1, .count = 9, .start_ns = 5, .goodbye = true},
			     &sent),
		0);
	ck_assert_uint_eq(tally_after(&fixture, 0).blocks.count, 9);
	ck_assert_uint_eq(tally_after(&fixture, 1).blocks.count, 9);
	struct tally tally = tally_after(&fixture, 1);
	ck_assert(tally.blocks.count == 0 && tally.minutes.count == 9);
	tally = tally_after(&fixture, 1);
	ck_assert(tally.minutes.count == 0 && tally.hours.count == 9);
	ck_assert_uint_eq(tally_after(&fixture, 1).hours.count, 0);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(a_source_that_outlives_its_last_hour_goes_once_it_has_ended)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){.hours_ns = DAY_NS});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	struct test_batch sent_batch = {1, 1, .count = 9, .start_ns = fixture.now_ns};
	ck_assert_int_eq(fixture_send(&fixture, sent_batch, &(struct sums){0}), 0);
	ck_assert_uint_eq(tally_after(&fixture, 0).hours.count, 9);
	struct tally tally = tally_after(&fixture, 2);
	ck_assert(tally.hours.count == 0 && tally.sources == 1);

	/* No connection outlasts the daemon. */
	fixture_close(&fixture);
	ck_assert_int_eq(fixture_open(&fixture), 0);
	ck_assert_uint_eq(tally_after(&fixture, 0).sources, 1);
	ck_assert_uint_eq(tally_after(&fixture, 2).sources, 0);
	fixture_destroy(&fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests,
		       a_year_stays_under_the_cap_with_exact_statistics_and_then_leaves_nothing);
	tcase_add_test(tests, the_cap_outranks_retention_and_takes_minutes_before_hours);
	tcase_add_test(tests, a_lower_cap_shrinks_the_file);
	tcase_add_test(tests, age_counts_from_arrival);
	tcase_add_test(tests, a_source_that_outlives_its_last_hour_goes_once_it_has_ended);
}
