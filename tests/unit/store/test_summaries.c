/* Summaries equal their hours, though the store changes, fails or is shared while they are made. */
#include "daemon/store/read/read_summaries.h"
#include "daemon/store/sqlite/db.h"
#include "tests/unit/store/faults.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define LATER_NS (2000 * DAY_NS)

/* Sends a record of each of the source's 8 names in each of these hours. */
static void send_hours(struct fixture *fixture, uint32_t source, uint64_t first, size_t hours)
{
	struct test_batch batch = {source, 1, .count = 8 * hours, .step_ns = HOUR_NS / 8,
				   .start_ns = FIXTURE_EPOCH_NS + first * HOUR_NS};
	ck_assert_int_eq(fixture_send(fixture, batch, &(struct sums){0}), 0);
	ck_assert_int_eq(fixture_settle(fixture), 0);
}

static void begin(struct fixture *fixture, uint64_t max_disk_bytes)
{
	fixture_make(fixture, (struct retention){.max_disk_bytes = max_disk_bytes});
	fixture->now_ns += LATER_NS;
	ck_assert_int_eq(fixture_open(fixture), 0);
}

static int step(struct fixture *fixture)
{
	fixture->now_ns += SECOND_NS;
	return store_summarize(fixture->store, fixture_time(fixture), true);
}

static int finish(struct fixture *fixture)
{
	int rc;
	while ((rc = step(fixture)) > 0)
		continue;
	return rc;
}

struct reading {
	struct snapshot *snapshot;
	struct sums sums;
};

static int add_span(void *context, struct span_summaries *summaries)
{
	struct reading *reading = context;
	for (struct stored_summary *each = summaries->items;
	     each < summaries->items + summaries->count; each++) {
		ck_assert_int_eq(snapshot_read_entries(reading->snapshot, each), 0);
		for (struct summary_entry entry; summary_entry_take(&each->entries, &entry);) {
			struct rollup rollup;
			ck_assert(rollup_decode(entry.encoded, summaries->span.from_ns, &rollup) ==
				  0);
			reading->sums.count += rollup.stats.count;
			reading->sums.total_ns += rollup.stats.total_ns;
			rollup_release(&rollup);
		}
	}
	return 1;
}

static struct sums summarized(struct fixture *fixture)
{
	struct reading reading = {.snapshot = snapshot_new(fixture->file, NULL, NULL)};
	ck_assert_int_eq(snapshot_begin(reading.snapshot), 0);
	int rc = snapshot_offer_spans(reading.snapshot, WINDOW_ALL, add_span, &reading);
	ck_assert_int_eq(snapshot_end(reading.snapshot, rc, &(struct failure){0}), 0);
	snapshot_free(reading.snapshot);
	return reading.sums;
}

static int64_t run_sql(struct fixture *fixture, const char *script, const char *query)
{
	struct db db;
	db_open(&db, fixture->path, SQLITE_OPEN_READWRITE);
	db_script(&db, "%s", script);
	int64_t value = DB_VALUE(&db, query);
	ck_assert_msg(!db.failure.code, "%s", db.failure.message);
	db_close(&db);
	return value;
}

#define COPIES 800
/* Gives the first source so many twins that one transaction cannot summarize them. */
static const char copy_first_source[] =
	"WITH RECURSIVE n (i) AS (SELECT 101 UNION ALL SELECT i + 1 FROM n WHERE i < 900)"
	" INSERT INTO sources (id, uid, source_id, hello_ns, arrival_ns, mark_ns, old_mark_ns, identity)"
	" SELECT i, uid, randomblob(16), 1, arrival_ns, 1, 1, identity FROM n, sources WHERE id = 1;"
	"INSERT INTO periods (id, hourly, start_ns, source, arrival_ns, first_ns, last_ns)"
	" SELECT s.id * 1000 + p.id, 1, start_ns, s.id, p.arrival_ns, p.first_ns, last_ns"
	" FROM sources AS s, periods AS p WHERE s.id > 1 AND source = 1 AND hourly;"
	"INSERT INTO rollups SELECT s.id * 1000 + period, kind, name, device, 1, born, change, data"
	" FROM sources AS s, rollups WHERE s.id > 1 AND hourly AND period < 1000";

enum interruption {
	NOTHING,
	LATE_RECORDS,
	RESTART,
	OTHER_WRITER,
	INTERRUPTION_COUNT
};

START_TEST(a_draft_takes_several_transactions_and_misses_no_change)
{
	struct fixture fixture;
	begin(&fixture, 0);
	send_hours(&fixture, 1, 0, 8);
	run_sql(&fixture, copy_first_source, "SELECT 1");
	ck_assert_int_eq(step(&fixture), 1);
	ck_assert_uint_eq(summarized(&fixture).count, 0);

	struct fixture other = fixture;
	if (_i == LATE_RECORDS)
		send_hours(&fixture, 2, 0, 1);
	if (_i == RESTART) {
		fixture_close(&fixture);
		ck_assert_int_eq(fixture_open(&fixture), 0);
	}
	if (_i == OTHER_WRITER) {
		/* It leaves the span as the first writer last saw it: stale, and seen. */
		ck_assert_int_eq(fixture_open(&other), 0);
		ck_assert_int_eq(finish(&other), 0);
		send_hours(&other, 2, 0, 1);
		ck_assert_int_eq(step(&other), 1);
		fixture.now_ns = other.now_ns;
		store_free(other.store);
	}
	ck_assert_int_eq(finish(&fixture), 0);
	uint64_t late = _i == LATE_RECORDS || _i == OTHER_WRITER ? 8 : 0;
	ck_assert_uint_eq(summarized(&fixture).count, (COPIES + 1) * 64 + late);
	fixture_destroy(&fixture);
}
END_TEST

static uint64_t summarized_after(struct fixture *fixture, uint64_t time_ns)
{
	fixture->now_ns += time_ns;
	ck_assert_int_eq(store_summarize(fixture->store, fixture_time(fixture), false), 0);
	return summarized(fixture).count;
}

START_TEST(a_span_of_the_present_waits_for_its_end_or_for_an_idle_node)
{
	struct fixture fixture;
	begin(&fixture, 0);
	send_hours(&fixture, 1, LATER_NS / HOUR_NS, 8);
	ck_assert_uint_eq(summarized_after(&fixture, 0), 0);
	ck_assert_uint_eq(summarized_after(&fixture, MINUTE_NS), 0);
	if (_i) {
		struct test_batch last = {1, 2, .count = 1, .goodbye = true, .start_ns = 1};
		ck_assert_int_eq(fixture_send(&fixture, last, &(struct sums){0}), 0);
	}
	ck_assert_uint_eq(summarized_after(&fixture, _i ? 0 : 9 * HOUR_NS), 0);
	ck_assert_uint_eq(summarized_after(&fixture, SECOND_NS), 64);
	fixture_destroy(&fixture);
}
END_TEST

static uint64_t summarized_in_background(struct fixture *fixture, uint64_t time_ns)
{
	fixture->now_ns += time_ns;
	for (int second = 0; second < 2; second++, fixture->now_ns += SECOND_NS)
		while (store_summarize(fixture->store, fixture_time(fixture), false) > 0)
			continue;
	return summarized(fixture).count;
}

START_TEST(a_span_that_keeps_changing_is_made_again_less_often)
{
	struct fixture fixture;
	begin(&fixture, 0);
	send_hours(&fixture, 1, 0, 8);
	run_sql(&fixture, copy_first_source, "SELECT 1");
	const uint64_t all = (uint64_t)(COPIES + 1) * 64;
	int rounds = 0;
	for (; summarized_in_background(&fixture, 0) == all; rounds++) {
		ck_assert_int_lt(rounds, 20);
		run_sql(&fixture, "UPDATE periods SET expiring = 0 WHERE source = 1", "SELECT 1");
	}
	ck_assert_int_gt(rounds, 10);
	ck_assert_uint_eq(summarized(&fixture).count, 0);
	ck_assert_uint_eq(summarized_in_background(&fixture, MINUTE_NS), all);
	fixture_destroy(&fixture);
}
END_TEST

/* Nobody is charged for these notes, and they would outlast their hours. */
START_TEST(hours_of_the_far_future_leave_no_notes)
{
	struct fixture fixture;
	begin(&fixture, 0);
	ck_assert_int_eq(finish(&fixture), 0);
	send_hours(&fixture, 1, 2 * LATER_NS / HOUR_NS, 64);
	ck_assert_int_eq(run_sql(&fixture, "", "SELECT count(*) FROM stale_spans"), 0);
	fixture.now_ns += LATER_NS;
	ck_assert_int_eq(finish(&fixture), 0);
	ck_assert_uint_eq(summarized(&fixture).count, 512);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(a_full_store_comes_to_rest_with_summaries_of_what_it_kept)
{
	struct fixture fixture;
	begin(&fixture, STORE_MIN_DISK_BYTES);
	run_sql(&fixture, "CREATE TABLE ballast AS SELECT zeroblob(4500000)", "SELECT 1");
	const uint32_t sources = 16;
	for (uint32_t source = 0; source < sources; source++) {
		for (uint64_t hour = 0; hour < 64; hour++) {
			struct test_batch batch = {source, hour + 1, .count = 8,
						   .start_ns = FIXTURE_EPOCH_NS +
							       (source * 64 + hour) * HOUR_NS};
			ck_assert(fixture_send(&fixture, batch, &(struct sums){0}) == 0);
		}
		ck_assert(fixture_settle(&fixture) == 0 && finish(&fixture) == 0);
	}
	for (int round = 0; round < 20; round++)
		ck_assert(fixture_settle(&fixture) == 0 && finish(&fixture) == 0);
	struct tally tally;
	ck_assert_int_eq(fixture_tally(&fixture, &tally), 0);
	ck_assert_uint_lt(tally.hours.count, (uint64_t)sources * 64 * 8);
	ck_assert_uint_gt(tally.hours.count, 1024);
	ck_assert_uint_le(file_disk_bytes(fixture.file), STORE_MIN_DISK_BYTES);
	/* Only the oldest span may have too few hours left to be summarized. */
	uint64_t count = summarized(&fixture).count;
	ck_assert_msg(count <= tally.hours.count && count + 64 > tally.hours.count, "%lu of %lu",
		      count, tally.hours.count);

	ck_assert(fixture_settle(&fixture) == 0 && finish(&fixture) == 0);
	ck_assert_uint_eq(summarized(&fixture).count, count);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(any_allocation_or_write_may_fail)
{
	struct fixture fixture;
	begin(&fixture, 0);
	send_hours(&fixture, 1, 0, 64);
	struct tally tally;
	ck_assert_int_eq(fixture_tally(&fixture, &tally), 0);
	faults_sample_sqlite(211);
	long nth = 1;
	for (bool struck = true; struck; nth += _i ? 1 : 17) {
		run_sql(&fixture, "UPDATE periods SET expiring = 0", "SELECT 1");
		faults_arm(_i ? FAULT_WRITE : FAULT_ALLOCATION, nth, false);
		int rc = finish(&fixture);
		struck = faults_disarm();
		ck_assert(rc == 0 || struck);
		ck_assert_int_eq(finish(&fixture), 0);
		struct sums sums = summarized(&fixture);
		ck_assert(sums.count == 512 && sums.total_ns == tally.hours.total_ns);
	}
	ck_assert_int_gt(nth, 5);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(members_stay_sorted_and_distinct)
{
	struct members members = {0};
	bool has[200] = {0};
	uint64_t seed = 1;
	for (int round = 0; round < 40; round++) {
		struct member items[200];
		size_t count = 0;
		for (int64_t id = (int64_t)(unit_random(&seed) % 200); id < 200;
		     id += 1 + (int64_t)(unit_random(&seed) % 40)) {
			items[count++] = (struct member){id, (uint64_t)id * 3};
			has[id] = true;
		}
		ck_assert_int_eq(members_add(&members, items, count), 0);
		size_t place = 0;
		for (int64_t id = 0; id < 200; id++) {
			ck_assert(members_have(&members, id) == has[id]);
			ck_assert(!has[id] || members.items[place++].job == (uint64_t)id * 3);
		}
		ck_assert_uint_eq(members.count, place);
	}
	members_release(&members);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_draft_takes_several_transactions_and_misses_no_change, 0,
			    INTERRUPTION_COUNT);
	tcase_add_loop_test(tests, a_span_of_the_present_waits_for_its_end_or_for_an_idle_node, 0,
			    2);
	tcase_add_test(tests, a_span_that_keeps_changing_is_made_again_less_often);
	tcase_add_test(tests, hours_of_the_far_future_leave_no_notes);
	tcase_add_test(tests, a_full_store_comes_to_rest_with_summaries_of_what_it_kept);
	tcase_add_loop_test(tests, any_allocation_or_write_may_fail, 0, 2);
	tcase_add_test(tests, members_stay_sorted_and_distinct);
}
