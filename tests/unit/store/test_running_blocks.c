/* The host's blocks that run in a window are all found, and few others are looked at. */
#include "daemon/store/read/read_running.h"
#include "daemon/store/read/reading.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define HOURS 6
#define BLOCKS_PER_HOUR 60

struct search {
	uint64_t sum_of_ids;
	uint64_t lookups;
};

/* Blocks that arrive hours apart are not merged. The block has a range at each of two times. */
static void send_ranges(struct fixture *fixture, uint64_t number, struct window starts,
			uint64_t duration_ns)
{
	struct defined_name name = {.kind = KPROF__KIND__KIND_RANGE, .text = "range"};
	struct block_shape shape = {0, shape_none};
	Kprof__Batch notes = KPROF__BATCH__INIT;
	notes.number = number;
	struct definitions definitions = {.name_pages = {&name}, .shape_pages = {&shape}};
	struct batch batch = {.kind = name.kind,
			      .definitions = &definitions,
			      .name_count = 1,
			      .shape_count = 1,
			      .notes = &notes,
			      .records = {.count = 2, .capacity = 2}};
	batch.records.columns[COLUMN_SHAPE] = (uint64_t[]){0, 0};
	batch.records.columns[COLUMN_START] = (uint64_t[]){starts.from_ns, starts.until_ns};
	batch.records.columns[COLUMN_DURATION] = (uint64_t[]){duration_ns, 1};
	batch.extent = records_extent(&batch.records);
	fixture->now_ns += 2 * HOUR_NS;
	ck_assert_int_eq(fixture_commit(fixture, 1, &batch), 0);
}

static int add_block(void *context, const struct block_row *row, uint64_t count)
{
	ck_assert_uint_eq(count, 2);
	((struct search *)context)->sum_of_ids += (uint64_t)(row->id * row->id);
	return 0;
}

static int count_lookup(unsigned type, void *context, void *statement, void *sql)
{
	(void)type;
	(void)statement;
	((struct search *)context)->lookups += strstr(sql, "FROM blocks") != NULL;
	return 0;
}

/* Compares each half hour with all blocks, and returns the look-ups that the last has needed. */
static uint64_t check_windows(struct fixture *fixture)
{
	struct snapshot *snapshot = snapshot_new(fixture->file, NULL, NULL);
	ck_assert_int_eq(snapshot_begin(snapshot), 0);
	uint64_t lookups = 0;
	for (uint64_t time_ns = FIXTURE_EPOCH_NS; time_ns <= FIXTURE_EPOCH_NS + HOURS * HOUR_NS;
	     time_ns += HOUR_NS / 2) {
		struct window window = {time_ns, time_ns + MINUTE_NS};
		struct search search = {0};
		sqlite3_trace_v2(snapshot->db.handle, SQLITE_TRACE_STMT, count_lookup, &search);
		ck_assert_int_eq(snapshot_each_running_block(snapshot, 1, FAMILY_RANGE, window,
							     add_block, &search),
				 0);
		sqlite3_trace_v2(snapshot->db.handle, 0, NULL, NULL);
		ck_assert_uint_gt(search.sum_of_ids, 0);
		ck_assert_uint_eq(
			search.sum_of_ids,
			DB_VALUE(
				&snapshot->db,
				"SELECT sum(id * id) FROM blocks WHERE end_ns >= ? AND first_ns < ?",
				DB_INT(window.from_ns), DB_INT(window.until_ns)));
		lookups = search.lookups;
	}
	snapshot_free(snapshot);
	return lookups;
}

START_TEST(long_ranges_are_found_among_many_blocks_that_have_ended)
{
	struct fixture fixture;
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	uint64_t number = 0;
	for (uint64_t minute = 0; minute <= HOURS * BLOCKS_PER_HOUR; minute++) {
		uint64_t start_ns = FIXTURE_EPOCH_NS + minute * MINUTE_NS;
		send_ranges(&fixture, ++number, (struct window){start_ns, start_ns + SECOND_NS},
			    SECOND_NS);
	}
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	ck_assert_uint_lt(check_windows(&fixture), HOURS * BLOCKS_PER_HOUR / 3);

	/* One ends just at a window's start, and one is in a block that reaches into the next hour.
	 */
	uint64_t late_ns = FIXTURE_EPOCH_NS + 50 * MINUTE_NS;
	send_ranges(&fixture, ++number, (struct window){late_ns, late_ns}, 100 * MINUTE_NS);
	late_ns += HOUR_NS;
	send_ranges(&fixture, ++number, (struct window){late_ns, late_ns + HOUR_NS}, DAY_NS);
	check_windows(&fixture);
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	check_windows(&fixture);

	struct db db;
	db_open(&db, fixture.path, SQLITE_OPEN_READWRITE);
	db_script(&db, "UPDATE rollups SET data = x'00'");
	check_windows(&fixture);
	db_script(&db, "DELETE FROM host_blocks; UPDATE meta SET unlisted_source = 1");
	check_windows(&fixture);
	ck_assert_int_eq(db.failure.code, 0);
	db_close(&db);
	fixture_destroy(&fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, long_ranges_are_found_among_many_blocks_that_have_ended);
}
