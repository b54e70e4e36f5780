/* The work of finding a source's blocks does not grow with the other blocks in the store. */
#include "daemon/store/write/internal.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

static int count_instruction(void *context)
{
	++*(uint64_t *)context;
	return 0;
}

static void send(struct fixture *fixture, struct test_batch batch)
{
	batch.count = 8;
	ck_assert_int_eq(fixture_send(fixture, batch, &(struct sums){0}), 0);
}

/*
 * A source has kernels and ranges in each of some hours, and in the first hour another has many
 * blocks of ranges. Returns how many instructions SQLite runs for the search.
 */
static uint64_t work_of_search(uint64_t hours, uint64_t other_blocks)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	const Kprof__Kind range = KPROF__KIND__KIND_RANGE;
	for (uint64_t i = 0; i < other_blocks; i++)
		send(&fixture,
		     (struct test_batch){2, i + 1, range, .start_ns = FIXTURE_EPOCH_NS + i});
	for (uint64_t hour = 0; hour < hours; hour++) {
		uint64_t start_ns = FIXTURE_EPOCH_NS + hour * HOUR_NS;
		send(&fixture, (struct test_batch){1, 2 * hour + 1, range, .start_ns = start_ns});
		send(&fixture, (struct test_batch){1, 2 * hour + 2, .start_ns = start_ns,
						   .goodbye = hour + 1 == hours});
	}
	struct db *db = &fixture.store->db;
	/* The fixture's batches report pauses, which are read for each timeline. */
	DB_RUN(db, "DELETE FROM gaps");
	uint64_t work = 0;
	sqlite3_progress_handler(db->handle, 1, count_instruction, &work);
	while (store_find_steps(fixture.store, fixture_time(&fixture)) > 0)
		continue;
	sqlite3_progress_handler(db->handle, 0, NULL, NULL);
	ck_assert_int_eq(DB_VALUE(db, "SELECT count(*) FROM step_tracks WHERE NOT pending"), 1);
	fixture_destroy(&fixture);
	return work;
}

START_TEST(other_sources_of_the_same_time_cost_nothing)
{
	ck_assert_uint_le(work_of_search(2, 100), work_of_search(2, 0) + 100);
}
END_TEST

START_TEST(ten_times_the_blocks_take_ten_times_the_work)
{
	ck_assert_uint_le(work_of_search(100, 0), 11 * work_of_search(10, 0));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, other_sources_of_the_same_time_cost_nothing);
	tcase_add_test(tests, ten_times_the_blocks_take_ten_times_the_work);
}
