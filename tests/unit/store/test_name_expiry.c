/* An old store deletes names all the time, while jobs go on. */
#include "daemon/store/steps/ahead.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

enum name {
	KEPT,
	DELETED,
	NAME_COUNT
};

/* Its connection lasts, so the store finds the ids that it has noted in these names. */
struct test_job {
	struct fixture fixture;
	struct db *db;
	uint64_t batches;
	struct defined_name names[NAME_COUNT];
};

static void begin_job(struct test_job *job)
{
	*job = (struct test_job){.names = {{.text = "kept"}, {.text = "deleted"}}};
	fixture_make(&job->fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&job->fixture), 0);
	job->db = &job->fixture.store->db;
}

/* Lets a second pass, and commits one kernel. */
static void send(struct test_job *job, enum name name)
{
	struct block_shape shapes[] = {{KEPT, shape_none}, {DELETED, shape_none}};
	struct definitions definitions = {.name_pages = {job->names}, .shape_pages = {shapes}};
	Kprof__Batch notes = KPROF__BATCH__INIT;
	notes.number = ++job->batches;
	struct batch batch = {.notes = &notes,
			      .records = {.count = 1, .capacity = 1},
			      .definitions = &definitions,
			      .name_count = NAME_COUNT,
			      .shape_count = NAME_COUNT};
	records_column(&batch.records, COLUMN_SHAPE)[0] = name;
	records_column(&batch.records, COLUMN_START)[0] = job->fixture.now_ns += SECOND_NS;
	records_column(&batch.records, COLUMN_DURATION)[0] = 1;
	batch.extent = records_extent(&batch.records);
	ck_assert_int_eq(fixture_commit(&job->fixture, 1, &batch), 0);
	records_release(&batch.records);
}

static void apply_retention(struct test_job *job)
{
	int rc;
	while ((rc = store_apply_retention(job->fixture.store, fixture_time(&job->fixture))) > 0)
		continue;
	ck_assert_int_eq(rc, 0);
}

/* Leaves the name as one of a numbered range is left when its last block has gone. */
static void leave_unused(struct test_job *job)
{
	send(job, KEPT);
	send(job, DELETED);
	ck_assert_int_eq(fixture_settle(&job->fixture), 0);
	DB_RUN(job->db, "DELETE FROM rollups WHERE name = ?", DB_INT(job->names[DELETED].id));
	DB_RUN(job->db, "UPDATE names SET last_block = 0 WHERE name = 'deleted'");
}

static int64_t stored_id(struct test_job *job)
{
	return DB_VALUE(job->db, "SELECT id FROM names WHERE name = 'deleted'");
}

START_TEST(only_the_deleted_name_is_looked_up_again_and_the_job_stays_followed)
{
	struct test_job job;
	begin_job(&job);
	leave_unused(&job);
	const struct defined_name kept = job.names[KEPT], deleted = job.names[DELETED];
	apply_retention(&job);
	ck_assert_int_eq(stored_id(&job), 0);
	send(&job, KEPT);
	send(&job, DELETED);
	ck_assert_uint_eq(job.names[KEPT].epoch, kept.epoch);
	ck_assert_int_gt(stored_id(&job), deleted.id);
	ck_assert_int_eq(job.names[DELETED].id, stored_id(&job));
	ck_assert(ahead_tracks(job.fixture.store)->reader.follows);
	fixture_destroy(&job.fixture);
}
END_TEST

START_TEST(an_unused_name_forces_a_fold_only_after_a_minute)
{
	struct test_job job;
	begin_job(&job);
	leave_unused(&job);
	for (int second = 1; second <= 60; second++) {
		send(&job, KEPT);
		apply_retention(&job);
		ck_assert_int_eq(fold_pending(job.fixture.store), second < 60);
		ck_assert_int_eq(stored_id(&job) != 0, second < 60);
	}
	fixture_destroy(&job.fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_the_deleted_name_is_looked_up_again_and_the_job_stays_followed);
	tcase_add_test(tests, an_unused_name_forces_a_fold_only_after_a_minute);
}
