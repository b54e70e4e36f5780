/* A block with a stray time is found, and does not make searches for other blocks longer. */
#include "daemon/store/read/reading.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define BLOCKS 300

static int count_instruction(void *context)
{
	++*(uint64_t *)context;
	return 0;
}

static int count_block(void *context, const struct block_row *row)
{
	(void)row;
	++*(uint64_t *)context;
	return 0;
}

/* Returns how many instructions SQLite runs to find the blocks of one minute. */
static uint64_t work_of_search(struct fixture *fixture, uint64_t from_ns, uint64_t blocks)
{
	ck_assert_int_eq(fixture_settle(fixture), 0);
	struct snapshot *snapshot = snapshot_new(fixture->file, NULL, NULL);
	ck_assert_int_eq(snapshot_begin(snapshot), 0);
	uint64_t work = 0;
	uint64_t found = 0;
	sqlite3_progress_handler(snapshot->db.handle, 1, count_instruction, &work);
	struct window minute = {from_ns, from_ns + MINUTE_NS};
	ck_assert_int_eq(snapshot_each_block(snapshot, SNAPSHOT_ANY, minute, count_block, &found),
			 0);
	ck_assert_uint_eq(found, blocks);
	snapshot_free(snapshot);
	return work;
}

START_TEST(one_record_of_1970_does_not_widen_other_searches)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	uint64_t last_ns = FIXTURE_EPOCH_NS + BLOCKS * DAY_NS;
	for (uint32_t day = 1; day <= BLOCKS; day++) {
		struct test_batch batch = {day, 1, .count = 2,
					   .start_ns = FIXTURE_EPOCH_NS + day * DAY_NS};
		ck_assert_int_eq(fixture_send(&fixture, batch, &(struct sums){0}), 0);
	}
	uint64_t before = work_of_search(&fixture, last_ns, 1);

	struct test_batch stray = {0, 1, .count = 2, .start_ns = 1, .step_ns = FIXTURE_EPOCH_NS};
	ck_assert_int_eq(fixture_send(&fixture, stray, &(struct sums){0}), 0);
	ck_assert_uint_le(work_of_search(&fixture, last_ns, 1), before);
	ck_assert_uint_lt(work_of_search(&fixture, FIXTURE_EPOCH_NS, 1), BLOCKS);

	/* This is how version 1 leaves a file, with the stray block or after it was cleared. */
	struct db db;
	db_open(&db, fixture.path, SQLITE_OPEN_READWRITE);
	db_script(&db, "DELETE FROM long_blocks; UPDATE meta SET longest_block_ns = %lu",
		  FIXTURE_EPOCH_NS);
	ck_assert_int_eq(db.failure.code, 0);
	ck_assert_uint_le(work_of_search(&fixture, last_ns, 1), before);
	ck_assert_uint_lt(work_of_search(&fixture, FIXTURE_EPOCH_NS, 1), BLOCKS);

	store_set_retention(fixture.store, &(struct retention){.records_ns = 1});
	fixture.now_ns += DAY_NS;
	work_of_search(&fixture, FIXTURE_EPOCH_NS, 0);
	ck_assert_int_eq(
		DB_VALUE(
			&db,
			"SELECT 1 + longest_block_ns + (SELECT count(*) FROM long_blocks) FROM meta"),
		1);
	db_close(&db);
	fixture_destroy(&fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, one_record_of_1970_does_not_widen_other_searches);
}
