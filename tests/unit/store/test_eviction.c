/* A full store takes from its largest user, and a batch never waits for much to be deleted. */
#include "daemon/store/write/internal.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define MIB (UINT64_C(1) << 20)
#define QUIET_USER 1
#define GREEDY_USER 2

static struct fixture fixture;
static uint32_t sources;

static void start(uint64_t max_disk_bytes)
{
	fixture_make(&fixture, (struct retention){.max_disk_bytes = max_disk_bytes});
	ck_assert_int_eq(fixture_open(&fixture), 0);
}

static int64_t value_of(const char *sql)
{
	int64_t value = DB_VALUE(&fixture.store->db, sql);
	ck_assert_int_eq(fixture.store->db.failure.code, 0);
	return value;
}

/* Stores a whole source. Returns how many rows were changed before it was acknowledged. */
static int send(uint32_t uid, size_t count, uint64_t step_ns)
{
	int before = sqlite3_total_changes(fixture.store->db.handle);
	fixture.uid = uid;
	fixture.now_ns += SECOND_NS;
	struct test_batch batch = {++sources, 1, .count = count, .step_ns = step_ns,
				   .goodbye = true};
	batch.start_ns = fixture.now_ns - count * step_ns;
	ck_assert_int_eq(fixture_send(&fixture, batch, &(struct sums){0}), 0);
	return sqlite3_total_changes(fixture.store->db.handle) - before;
}

/* Does what the writer does between two commits. Returns whether work is left. */
static bool work_between_commits(void)
{
	int folding = store_fold(fixture.store, fixture_time(&fixture));
	int deleting = store_apply_retention(fixture.store, fixture_time(&fixture));
	ck_assert(folding >= 0 && deleting >= 0);
	return folding || deleting;
}

#define OF_QUIET_USER " source IN (SELECT id FROM sources WHERE uid = 1)"

static void check_quiet_user_has(int64_t records)
{
	ck_assert_int_eq(value_of("SELECT sum(count) FROM blocks WHERE" OF_QUIET_USER), records);
	ck_assert_int_eq(value_of("SELECT sum(records) FROM periods WHERE" OF_QUIET_USER),
			 2 * records);
}

static void check_counted_bytes(void)
{
	ck_assert_int_eq(value_of("SELECT sum(blocks) FROM user_bytes"),
			 value_of("SELECT sum(length(data) + 128) FROM blocks"));
	ck_assert_int_eq(value_of("SELECT sum(others) FROM user_bytes"),
			 value_of("SELECT (SELECT sum(bytes) FROM periods) + 384 * count(*)"
				  " + (SELECT sum(bytes) FROM name_owners) FROM sources"));
}

START_TEST(batches_are_acknowledged_while_a_lower_cap_is_reached)
{
	start(128 * MIB);
	while (file_disk_bytes(fixture.file) < 24 * MIB)
		send(GREEDY_USER, BLOCK_MAX_RECORDS, 1);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	int usual = send(QUIET_USER, 100, 1);

	store_set_retention(fixture.store, &(struct retention){.max_disk_bytes = 8 * MIB});
	int64_t batches = 1;
	do {
		ck_assert_int_lt(send(QUIET_USER, 100, 1), 3 * usual);
		batches++;
	} while (work_between_commits() && batches < 1000);
	ck_assert_int_gt(batches, 5);
	ck_assert_uint_le(file_disk_bytes(fixture.file), 8 * MIB);
	check_quiet_user_has(100 * batches);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(records_in_40000_hours_neither_erase_nor_stall_another_user)
{
	/* A quick run has 16,000 hours, under half the cap. */
	int batches = unit_is_quick() ? 2 : 5;
	uint64_t max_disk_bytes = unit_is_quick() ? 8 * MIB : 16 * MIB;
	start(max_disk_bytes);
	int64_t records = 0;
	for (; records < 200000; records += 10000)
		send(QUIET_USER, 10000, MILLISECOND_NS);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	fixture.now_ns += DAY_NS;
	for (int batch = 0; batch < batches; batch++)
		send(GREEDY_USER, 8000, HOUR_NS);
	do {
		ck_assert_int_lt(send(QUIET_USER, 1, 1), 1000);
		records++;
	} while (work_between_commits() && records < 202000);
	ck_assert_int_lt(
		value_of("SELECT count(*) FROM periods WHERE hourly AND NOT" OF_QUIET_USER),
		batches * 8000);
	ck_assert_uint_le(file_disk_bytes(fixture.file), max_disk_bytes);
	check_quiet_user_has(records);
	check_counted_bytes();
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(minutes_leave_a_share_to_recent_records)
{
	start(8 * MIB);
	for (int job = 0; job < 40; job++) {
		send(QUIET_USER, 2000, MINUTE_NS / FIXTURE_MAX_NAMES);
		ck_assert_int_eq(fixture_settle(&fixture), 0);
	}
	ck_assert_int_lt(value_of("SELECT sum(records) FROM periods WHERE NOT hourly"), 80000);
	ck_assert_int_eq(value_of("SELECT sum(records) FROM periods WHERE hourly"), 80000);
	ck_assert_int_eq(value_of("SELECT sum(count) FROM blocks"), 80000);
	fixture_destroy(&fixture);
}
END_TEST

START_TEST(the_rows_of_a_migrated_file_are_counted_in_the_background)
{
	start(8 * MIB);
	for (uint32_t job = 0; job < 200; job++)
		send(1 + job % 2, 100, SECOND_NS);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	const char *sql = "SELECT blocks + others FROM user_bytes WHERE uid = 1";
	int64_t bytes = value_of(sql);
	db_script(&fixture.store->db,
		  "UPDATE periods SET bytes = 0; UPDATE user_bytes SET blocks = 0;"
		  " UPDATE meta SET uncounted_block = (SELECT max(id) FROM blocks),"
		  " uncounted_period = (SELECT max(id) FROM periods)");
	ck_assert_int_lt(value_of(sql), bytes);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	ck_assert_int_eq(value_of(sql), bytes);
	check_counted_bytes();
	fixture_destroy(&fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, batches_are_acknowledged_while_a_lower_cap_is_reached);
	tcase_add_test(tests, records_in_40000_hours_neither_erase_nor_stall_another_user);
	tcase_add_test(tests, minutes_leave_a_share_to_recent_records);
	tcase_add_test(tests, the_rows_of_a_migrated_file_are_counted_in_the_background);
}
