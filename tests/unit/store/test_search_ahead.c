/* Searching ahead gives the steps that the stored blocks give, whatever happens in between. */
#include <errno.h>
#include <string.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/ahead.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define JOB_SECONDS 120
/* At this speed a job has brief timelines. */
#define FAST 80
#define STEP_NS (500 * MILLISECOND_NS / speed)
#define SLOT_NS (STEP_NS / 20)
#define SLOTS_PER_SECOND (SECOND_NS / SLOT_NS)
/* In the first of these seconds something happens to the second, which was searched ahead. */
#define EVENT_SECOND 75
#define TOUCHED_SECOND 37

static uint64_t speed;

enum event {
	NOTHING,
	LATE_KERNEL,
	LATE_RANGES,
	LATE_LAUNCH_CALLS,
	LATE_SYNCS,
	LATE_MARKS,
	LATE_GAP,
	LATE_LOSS,
	NEW_CLASSES,
	DELETED_BLOCK,
	EXPIRED_BLOCK,
	ROLLED_BACK_BLOCK,
	OTHER_WRITER,
	OTHER_DEVICE,
	EVENT_COUNT
};

enum name {
	COPY,
	GEMM,
	BACKWARD,
	ADAM,
	LOADER,
	LAUNCH_CALL,
	SYNC,
	NAME_COUNT
};

static const struct defined_name all_names[NAME_COUNT] = {
	{.kind = KPROF__KIND__KIND_MEMCPY, .text = "Memcpy DtoH"},
	{.kind = KPROF__KIND__KIND_KERNEL, .text = "gemm"},
	{.kind = KPROF__KIND__KIND_KERNEL, .text = "backward"},
	{.kind = KPROF__KIND__KIND_KERNEL, .text = "adam"},
	{.kind = KPROF__KIND__KIND_RANGE, .text = "enumerate(DataLoader)"},
	{.kind = KPROF__KIND__KIND_LAUNCH, .text = "cudaLaunchKernel"},
	{.kind = KPROF__KIND__KIND_SYNC, .text = "cudaDeviceSynchronize"},
};

struct test_job {
	struct fixture fixture;
	uint64_t batches;
	/* The store notes its ids in these. */
	struct defined_name names[NAME_COUNT];
};

static struct store *begin_job(struct test_job *job)
{
	*job = (struct test_job){0};
	memcpy(job->names, all_names, sizeof(all_names));
	fixture_make(&job->fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&job->fixture), 0);
	return job->fixture.store;
}

static uint64_t time_of(uint64_t second)
{
	return FIXTURE_EPOCH_NS + second * SECOND_NS;
}

static void add_record(struct records *records, enum name name, uint64_t start_ns,
		       uint64_t duration_ns)
{
	size_t row = records->count++;
	records_column(records, COLUMN_SHAPE)[row] = name;
	records_column(records, COLUMN_START)[row] = start_ns;
	records_column(records, COLUMN_DURATION)[row] = duration_ns;
	records_column(records, COLUMN_CORRELATION)[row] = start_ns / SLOT_NS;
	records_column(records, COLUMN_BYTES)[row] = name == COPY ? 4 : VALUE_UNKNOWN;
}

/* One step lacks a kernel and has a pause after it, so a loss leaves it out. */
static struct records gpu_records_of(uint64_t second)
{
	struct records records = {.capacity = SLOTS_PER_SECOND};
	uint64_t seed = second;
	for (uint64_t slot = 0; slot < SLOTS_PER_SECOND; slot++) {
		uint64_t place = slot % (STEP_NS / SLOT_NS);
		enum name name = place == 0 ? COPY : GEMM + (place >= 9) + (place == 19);
		if (second != TOUCHED_SECOND || (slot != 5 && slot < STEP_NS / SLOT_NS))
			add_record(&records, name, time_of(second) + slot * SLOT_NS,
				   SLOT_NS / 2 + unit_random(&seed) % (SLOT_NS / 4));
	}
	return records;
}

/* The host is a second ahead of the GPU, but some of its calls return too late. */
static struct records launch_calls_of(uint64_t second)
{
	struct records records = {.capacity = SLOTS_PER_SECOND};
	for (uint64_t slot = 0; slot < SLOTS_PER_SECOND; slot++) {
		add_record(&records, LAUNCH_CALL, time_of(second) + slot * SLOT_NS,
			   slot % 7 == 3 ? SECOND_NS : 1);
		records.columns[COLUMN_CORRELATION][slot] += SLOTS_PER_SECOND;
	}
	return records;
}

/* Commits the records, and releases them. */
static void send(struct test_job *job, struct records records, Kprof__Batch notes)
{
	static struct block_shape page[NAME_COUNT];
	struct definitions definitions = {.name_pages = {job->names}, .shape_pages = {page}};
	for (uint32_t name = 0; name < NAME_COUNT; name++)
		page[name] = (struct block_shape){name, shape_none};
	notes.number = ++job->batches;
	struct batch batch = {.notes = &notes,
			      .records = records,
			      .definitions = &definitions,
			      .name_count = NAME_COUNT,
			      .shape_count = NAME_COUNT};
	if (records.count) {
		batch.kind = all_names[records.columns[COLUMN_SHAPE][0]].kind;
		batch.extent = records_extent(&records);
	}
	ck_assert_int_eq(fixture_commit(&job->fixture, 1, &batch), 0);
	records_release(&batch.records);
}

static int64_t touched_block(struct db *db)
{
	return DB_VALUE(db,
			"SELECT id FROM blocks WHERE family = 0 AND ? BETWEEN first_ns AND last_ns",
			DB_INT(time_of(TOUCHED_SECOND)));
}

/* The next block gets the id of this one, which has other records. */
static void roll_back_block(struct test_job *job)
{
	struct store *store = job->fixture.store;
	struct block block;
	ck_assert_int_eq(store_begin(store, fixture_time(&job->fixture)), 0);
	ck_assert_int_eq(
		rows_read_block(&store->db, &store->codec, touched_block(&store->db), &block), 0);
	for (size_t row = 0; row < block.records.count; row++)
		block.records.columns[COLUMN_START][row] +=
			(EVENT_SECOND + 1 - TOUCHED_SECOND) * SECOND_NS;
	ck_assert_int_ne(blocks_insert(store, 1, &block, store->clock.now_ns), 0);
	ck_assert_int_eq(store_fail(store, -EIO), -EIO);
	block_release(&block);
}

static void delete_block(struct test_job *job, bool by_other_writer)
{
	struct store *store = job->fixture.store;
	ck_assert_int_eq(fixture_settle(&job->fixture), 0);
	int64_t block = touched_block(&store->db);
	if (by_other_writer) {
		struct db other = {0};
		ck_assert_int_eq(db_open(&other, job->fixture.path, SQLITE_OPEN_READWRITE), 0);
		ck_assert_int_eq(DB_RUN(&other, "DELETE FROM blocks WHERE id = ?", DB_INT(block)),
				 0);
		db_close(&other);
		return;
	}
	ck_assert_int_eq(store_begin(store, fixture_time(&job->fixture)), 0);
	blocks_delete(store, block);
	/* Otherwise the finder would skip that time, which it notices in another way. */
	DB_RUN(&store->db, "UPDATE busy_tracks SET gone_ns = 0");
	ck_assert_int_eq(store_commit(store), 0);
}

/* The records after that block are still to wait for late ones. */
static void expire_block(struct test_job *job)
{
	struct store *store = job->fixture.store;
	ck_assert_int_eq(store_begin(store, fixture_time(&job->fixture)), 0);
	steps_find_in_block(store, touched_block(&store->db));
	ck_assert_int_eq(store_commit(store), 0);
	struct records late = {.capacity = 1};
	add_record(&late, GEMM, time_of(EVENT_SECOND - 5) + 5 * SLOT_NS + 1, SLOT_NS / 2);
	send(job, late, (Kprof__Batch)KPROF__BATCH__INIT);
}

static void cause(struct test_job *job, enum event event)
{
	const uint64_t time_ns = time_of(TOUCHED_SECOND);
	struct records records = {.capacity = 2};
	Kprof__Batch notes = KPROF__BATCH__INIT;
	Kprof__Loss loss = KPROF__LOSS__INIT, *losses[] = {&loss};
	Kprof__StateChange pause = KPROF__STATE_CHANGE__INIT, end = pause;
	Kprof__StateChange *states[] = {&pause, &end};
	uint64_t marks_ns[] = {time_ns, time_ns + SECOND_NS, time_ns + 2 * SECOND_NS};
	if (event == LATE_KERNEL || event == OTHER_DEVICE)
		add_record(&records, GEMM, time_ns + 5 * SLOT_NS, SLOT_NS / 2);
	if (event == OTHER_DEVICE) {
		records_column(&records, COLUMN_DEVICE);
		add_record(&records, GEMM, time_ns, 1);
		records.columns[COLUMN_DEVICE][1] = 1;
	}
	if (event == LATE_RANGES || event == LATE_SYNCS)
		add_record(&records, event == LATE_SYNCS ? SYNC : LOADER, time_ns, STEP_NS);
	if (event == LATE_LAUNCH_CALLS)
		add_record(&records, LAUNCH_CALL, time_ns + 2 * SLOT_NS, 1);
	notes.step_marks = marks_ns;
	notes.n_step_marks = event == LATE_MARKS ? ARRAY_LENGTH(marks_ns) : 0;
	loss.count = 1;
	loss.time_ns = pause.time_ns = time_ns;
	notes.losses = losses;
	notes.n_losses = event == LATE_LOSS;
	pause.state = KPROF__TRACING_STATE__STATE_PAUSED;
	end.state = KPROF__TRACING_STATE__STATE_TRACING;
	end.time_ns = time_ns + SECOND_NS;
	notes.states = states;
	notes.n_states = event == LATE_GAP ? ARRAY_LENGTH(states) : 0;
	send(job, records, notes);
	if (event == NEW_CLASSES)
		store_set_classes(job->fixture.store, "communication gemm\n");
	if (event == DELETED_BLOCK || event == OTHER_WRITER)
		delete_block(job, event == OTHER_WRITER);
	if (event == EXPIRED_BLOCK)
		expire_block(job);
	if (event == ROLLED_BACK_BLOCK)
		roll_back_block(job);
}

/* Returns a sum over all steps, so it does not depend on their blocks. */
static uint64_t hash_steps(struct store *store)
{
	uint64_t sum = 0;
	size_t count = 0;
	sqlite3_stmt *query =
		DB_QUERY(&store->db, "SELECT id FROM blocks WHERE family = ?", DB_INT(FAMILY_STEP));
	for (struct block block; db_row(&store->db, query); block_release(&block)) {
		ck_assert_int_eq(rows_read_block(&store->db, &store->codec,
						 sqlite3_column_int64(query, 0), &block),
				 0);
		const struct records *steps = &block.records;
		for (size_t row = 0; row < steps->count; row++, count++) {
			uint64_t values[2 + LIMIT_BATCH_METRICS] = {
				steps->columns[COLUMN_START][row],
				steps->columns[COLUMN_DURATION][row]};
			for (size_t i = 0; i < steps->metric_count; i++)
				values[2 + i] = steps->metrics[i].values[row];
			sum += XXH3_64bits(values, sizeof(values));
		}
	}
	ck_assert_uint_gt(count, JOB_SECONDS / 2);
	return sum;
}

static uint64_t steps_after(enum event event, bool searches_ahead)
{
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t second = 0; second < JOB_SECONDS; second++) {
		Kprof__Batch notes = KPROF__BATCH__INIT;
		notes.goodbye = second + 1 == JOB_SECONDS;
		job.fixture.now_ns = time_of(second + 1);
		if (speed == FAST)
			send(&job, launch_calls_of(second), (Kprof__Batch)KPROF__BATCH__INIT);
		send(&job, gpu_records_of(second), notes);
		if (!searches_ahead)
			steps_forget_ahead(store);
		while (store_find_steps(store, fixture_time(&job.fixture)) > 0)
			continue;
		if (searches_ahead && second == EVENT_SECOND) {
			const struct early_result *results = ahead_tracks(store)->results;
			ck_assert_uint_le(results->span.from_ns, time_of(TOUCHED_SECOND));
			ck_assert_uint_gt(results->prev->until_ns, time_of(TOUCHED_SECOND + 3));
			ck_assert(ahead_tracks(store)->reader.follows);
			ck_assert_int_eq(results->span.until_ns - results->span.from_ns <
						 15 * SECOND_NS,
					 speed == FAST);
		}
		/* The track has caught up, unless it has long timelines, in which marks may go on.
		 */
		if (searches_ahead && second == JOB_SECONDS - 2 && event != LATE_MARKS)
			ck_assert(ahead_tracks(store)->reader.follows);
		if (second == EVENT_SECOND)
			cause(&job, event);
	}
	ck_assert_ptr_null(ahead_tracks(store));
	uint64_t hash = hash_steps(store);
	fixture_destroy(&job.fixture);
	return hash;
}

START_TEST(the_steps_are_those_of_the_stored_blocks)
{
	speed = 1;
	uint64_t plain = steps_after(_i, false);
	ck_assert_uint_eq(steps_after(_i, true), plain);
	if (_i != NOTHING && _i != ROLLED_BACK_BLOCK)
		ck_assert_uint_ne(steps_after(NOTHING, true), plain);
}
END_TEST

static const enum event fast_events[] = {LATE_KERNEL, NOTHING, DELETED_BLOCK};

START_TEST(so_are_those_of_a_fast_job_with_launch_calls)
{
	speed = FAST;
	ck_assert_uint_eq(steps_after(fast_events[_i], true), steps_after(fast_events[_i], false));
}
END_TEST

START_TEST(a_job_whose_records_are_always_late_is_no_longer_searched_ahead)
{
	speed = 1;
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t second = 0; second < JOB_SECONDS; second++) {
		struct records late = {.capacity = 1};
		add_record(&late, LOADER, time_of(second) - 55 * SECOND_NS, 1);
		job.fixture.now_ns = time_of(second + 1);
		send(&job, gpu_records_of(second), (Kprof__Batch)KPROF__BATCH__INIT);
		send(&job, late, (Kprof__Batch)KPROF__BATCH__INIT);
		ck_assert_int_eq(store_find_steps(store, fixture_time(&job.fixture)), 0);
	}
	ck_assert_uint_eq(ahead_horizon_ns(store, ahead_tracks(store)), 0);
	ck_assert(!ahead_tracks(store)->reader.follows);
	fixture_destroy(&job.fixture);
}
END_TEST

static size_t result_count(struct store *store)
{
	size_t count = 0;
	for (const struct ahead_track *track = ahead_tracks(store); track; track = track->next)
		for (const struct early_result *at = track->results; at; at = at->next)
			count++;
	return count;
}

/* Each of these records takes a timeline or two. */
START_TEST(batches_wait_for_only_so_many_timelines)
{
	speed = 1;
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t batch = 0; batch < 4; batch++) {
		struct records sparse = {.capacity = 250};
		for (uint64_t i = 0; i < sparse.capacity; i++)
			add_record(&sparse, GEMM, time_of((batch * sparse.capacity + i) * 1200), 1);
		send(&job, sparse, (Kprof__Batch)KPROF__BATCH__INIT);
	}
	size_t count = result_count(store);
	ck_assert_uint_gt(count, 0);
	ck_assert_uint_lt(count, 600);
	ck_assert_int_eq(store_find_steps(store, fixture_time(&job.fixture)), 1);
	ck_assert_uint_gt(result_count(store), count);
	fixture_destroy(&job.fixture);
}
END_TEST

/* Each commit of another writer ends the epoch. */
START_TEST(a_track_that_is_forgotten_again_and_again_does_not_catch_up)
{
	speed = 1;
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t second = 0; second < 170; second++) {
		job.fixture.now_ns = time_of(second + 1);
		store->epoch += second < 100 && second % 5 == 0;
		send(&job, gpu_records_of(second), (Kprof__Batch)KPROF__BATCH__INIT);
		ck_assert_int_eq(store_find_steps(store, fixture_time(&job.fixture)), 0);
		if (second < 100)
			ck_assert_uint_eq(result_count(store), 0);
	}
	ck_assert(ahead_tracks(store)->reader.follows);
	fixture_destroy(&job.fixture);
}
END_TEST

/* The rows of the GPUs take turns, and each GPU runs a little after the one before. */
static struct records records_of_gpus(uint64_t second, uint64_t first_gpu, uint64_t gpus)
{
	struct records own = gpu_records_of(second);
	struct records all = {.capacity = own.count * gpus};
	for (size_t row = 0; row < own.count; row++) {
		for (uint64_t gpu = first_gpu + gpus; gpu-- > first_gpu;) {
			uint64_t *devices = records_column(&all, COLUMN_DEVICE);
			devices[all.count] = gpu;
			add_record(&all, own.columns[COLUMN_SHAPE][row],
				   own.columns[COLUMN_START][row] + gpu * 1000,
				   own.columns[COLUMN_DURATION][row] >> gpu);
		}
	}
	records_release(&own);
	return all;
}

static uint64_t steps_of_gpus(uint64_t first_gpu, uint64_t gpus)
{
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t second = 0; second < JOB_SECONDS; second++) {
		Kprof__Batch notes = KPROF__BATCH__INIT;
		notes.goodbye = second + 1 == JOB_SECONDS;
		job.fixture.now_ns = time_of(second + 1);
		send(&job, records_of_gpus(second, first_gpu, gpus), notes);
		size_t followed = 0;
		for (const struct ahead_track *at = ahead_tracks(store); at; at = at->next)
			followed += at->reader.follows;
		ck_assert_uint_eq(followed, gpus);
		while (store_find_steps(store, fixture_time(&job.fixture)) > 0)
			continue;
	}
	uint64_t hash = hash_steps(store);
	fixture_destroy(&job.fixture);
	return hash;
}

START_TEST(the_gpus_of_one_process_are_followed_and_have_the_steps_that_each_has_alone)
{
	speed = 1;
	ck_assert_uint_eq(steps_of_gpus(0, 2), steps_of_gpus(0, 1) + steps_of_gpus(1, 1));
}
END_TEST

static bool is_any_source(const Kprof__Source *source, const void *context)
{
	(void)context;
	return source;
}

START_TEST(a_flush_searches_all_brief_timelines_in_one_turn)
{
	speed = FAST;
	struct test_job job;
	struct store *store = begin_job(&job);
	for (uint64_t second = 0; second < 35; second++) {
		send(&job, gpu_records_of(second), (Kprof__Batch)KPROF__BATCH__INIT);
		steps_forget_ahead(store);
	}
	ck_assert_int_eq(store_begin(store, fixture_time(&job.fixture)), 0);
	ck_assert_int_eq(store_flush_steps(store, is_any_source, NULL), 0);
	ck_assert_int_eq(store_settle_steps(store, NULL, NULL), 0);
	ck_assert_int_eq(store_commit(store), 0);
	/* Their 5,600 steps need two blocks. */
	ck_assert_int_eq(DB_VALUE(&store->db, "SELECT count(*) FROM blocks WHERE family = ?",
				  DB_INT(FAMILY_STEP)),
			 2);
	fixture_destroy(&job.fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_steps_are_those_of_the_stored_blocks, 0, EVENT_COUNT);
	tcase_add_loop_test(tests, so_are_those_of_a_fast_job_with_launch_calls, 0,
			    unit_is_quick() ? 1 : ARRAY_LENGTH(fast_events));
	tcase_add_test(tests, a_job_whose_records_are_always_late_is_no_longer_searched_ahead);
	tcase_add_test(tests,
		       the_gpus_of_one_process_are_followed_and_have_the_steps_that_each_has_alone);
	tcase_add_test(tests, batches_wait_for_only_so_many_timelines);
	tcase_add_test(tests, a_track_that_is_forgotten_again_and_again_does_not_catch_up);
	tcase_add_test(tests, a_flush_searches_all_brief_timelines_in_one_turn);
}
