/* Busy time that is summed up as blocks come, against a count of the busy milliseconds. */
#include <string.h>

#include "daemon/store/busy/busy_rollup.h"
#include "daemon/store/write/internal.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define MINUTES 5
#define MINUTE_MS 60000
#define BATCHES 6
#define BATCH_RECORDS 6000
/* The sums of the third batch stand for this millisecond. */
#define TOUCHED_MS 110000

enum event {
	NOTHING,
	LONG_KERNEL,
	LATE_KERNELS,
	PEER_IN_SAME_FOLD,
	PEER_FOLDED_BEFORE,
	PEER_FOLDED_AFTER,
	OWN_RECORDS_FOLDED_BEFORE,
	LATE_KERNELS_AND_DAMAGE,
	EVENT_COUNT
};

enum name {
	COMPUTE,
	COMMUNICATION,
	COPY,
	NAME_COUNT
};

struct gpu {
	struct fixture fixture;
	struct defined_name names[NAME_COUNT];
	uint64_t batches[3];
	/* Each millisecond has a bit for each name that ran in it. */
	uint8_t ran[MINUTES * MINUTE_MS];
};

static void add_record(struct gpu *gpu, struct records *records, enum name name, uint64_t start_ms,
		       uint64_t duration_ms)
{
	size_t row = records->count++;
	records_column(records, COLUMN_SHAPE)[row] = name;
	records_column(records, COLUMN_DEVICE)[row] = 0;
	records_column(records, COLUMN_START)[row] = FIXTURE_EPOCH_NS + start_ms * MILLISECOND_NS;
	records_column(records, COLUMN_DURATION)[row] = duration_ms * MILLISECOND_NS;
	for (uint64_t ms = start_ms; ms < start_ms + duration_ms; ms++)
		gpu->ran[ms] |= 1U << name;
}

/* Sends records from start_ms on, and returns where the next ones would start. */
static uint64_t send(struct gpu *gpu, uint32_t pid, uint64_t start_ms, size_t count, bool has_long)
{
	struct records records = {.capacity = count};
	uint64_t seed = start_ms + pid;
	for (size_t i = 0; i < count; i++, start_ms += 5 + unit_random(&seed) % 5) {
		enum name name = unit_random(&seed) % 8 ? COMPUTE : 1 + unit_random(&seed) % 2;
		uint64_t duration_ms = unit_random(&seed) % (name == COMPUTE ? 6 : 30);
		add_record(gpu, &records, has_long && i == 9 ? COMMUNICATION : name, start_ms,
			   has_long && i == 9 ? 2 * MINUTE_MS : duration_ms);
	}
	struct block_shape shapes[NAME_COUNT];
	for (uint32_t name = 0; name < NAME_COUNT; name++)
		shapes[name] = (struct block_shape){name, shape_none};
	struct definitions definitions = {.name_pages = {gpu->names}, .shape_pages = {shapes}};
	Kprof__Device device = KPROF__DEVICE__INIT;
	device.uuid = "GPU-1";
	Kprof__Batch notes = KPROF__BATCH__INIT;
	notes.number = ++gpu->batches[pid];
	notes.n_devices = 1;
	notes.devices = (Kprof__Device *[]){&device};
	struct batch batch = {.notes = &notes,
			      .records = records,
			      .extent = records_extent(&records),
			      .kind = KPROF__KIND__KIND_KERNEL,
			      .definitions = &definitions,
			      .name_count = NAME_COUNT,
			      .shape_count = NAME_COUNT};
	ck_assert_int_eq(fixture_commit(&gpu->fixture, pid, &batch), 0);
	records_release(&records);
	return start_ms;
}

static void fold(struct gpu *gpu)
{
	ck_assert_int_eq(fixture_settle(&gpu->fixture), 0);
}

static void run_job(struct gpu *gpu, enum event event)
{
	if (event == PEER_FOLDED_BEFORE || event == OWN_RECORDS_FOLDED_BEFORE) {
		send(gpu, event == PEER_FOLDED_BEFORE ? 2 : 1, TOUCHED_MS, 50, false);
		fold(gpu);
	}
	for (uint64_t i = 0, start_ms = 0; i < BATCHES; i++)
		start_ms = send(gpu, 1, start_ms, BATCH_RECORDS, event == LONG_KERNEL && i == 1);
	if (event == PEER_FOLDED_AFTER)
		fold(gpu);
	if (event == PEER_IN_SAME_FOLD || event == PEER_FOLDED_AFTER)
		send(gpu, 2, TOUCHED_MS, 50, false);
	if (event == LATE_KERNELS || event == LATE_KERNELS_AND_DAMAGE)
		send(gpu, 1, TOUCHED_MS, 50, false);
	if (event == LATE_KERNELS_AND_DAMAGE)
		DB_RUN(&gpu->fixture.store->db, "UPDATE blocks SET data = X'00' WHERE id = 2");
	fold(gpu);
}

static uint64_t stored_ns(struct db *db, uint64_t minute, enum busy_measure measure)
{
	uint64_t start_ns = FIXTURE_EPOCH_NS + minute * MINUTE_NS;
	sqlite3_stmt *query = DB_QUERY(db,
				       "SELECT data FROM periods JOIN busy ON period = id"
				       " WHERE NOT hourly AND start_ns = ?",
				       DB_INT(start_ns));
	uint64_t total_ns = 0;
	for (struct busy_rollup rollup; db_row(db, query); busy_rollup_release(&rollup)) {
		ck_assert_int_eq(busy_rollup_decode(db_blob(db, query, 0), start_ns, &rollup), 0);
		total_ns += busy_rollup_exclusive_ns(&rollup, measure);
	}
	return total_ns;
}

START_TEST(each_minute_has_the_time_in_which_records_ran)
{
	static const unsigned names_of[BUSY_MEASURE_COUNT] = {
		[BUSY_ANY] = 7,
		[BUSY_COMPUTE] = 1U << COMPUTE,
		[BUSY_COMMUNICATION] = 1U << COMMUNICATION,
		[BUSY_COPY] = 1U << COPY,
		[BUSY_COMPUTE_OR_COPY] = 1U << COMPUTE | 1U << COPY};
	static struct gpu gpu;
	gpu = (struct gpu){.names = {{.kind = KPROF__KIND__KIND_KERNEL, .text = "gemm"},
				     {.kind = KPROF__KIND__KIND_KERNEL, .text = "ncclKernel"},
				     {.kind = KPROF__KIND__KIND_MEMCPY, .text = "Memcpy DtoD"}}};
	fixture_make(&gpu.fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&gpu.fixture), 0);
	run_job(&gpu, _i);

	/* The damaged block has the end of the first minute and the start of the second. */
	struct db *db = &gpu.fixture.store->db;
	bool is_damaged = _i == LATE_KERNELS_AND_DAMAGE;
	ck_assert_int_eq(
		DB_VALUE(db,
			 "SELECT 1 FROM busy_tracks WHERE left_out_from_ns < left_out_until_ns"),
		is_damaged);
	for (uint64_t minute = is_damaged ? 2 : 0; minute < MINUTES; minute++) {
		for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++) {
			uint64_t ms = 0;
			for (size_t i = minute * MINUTE_MS; i < (minute + 1) * MINUTE_MS; i++)
				ms += (gpu.ran[i] & names_of[measure]) != 0;
			ck_assert_uint_gt(ms, 0);
			ck_assert_uint_eq(stored_ns(db, minute, measure), ms * MILLISECOND_NS);
		}
	}
	fixture_destroy(&gpu.fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, each_minute_has_the_time_in_which_records_ran, 0, EVENT_COUNT);
}
