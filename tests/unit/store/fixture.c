/* Makes a real store in a scratch folder, writes records to it and reads them back. */
#include "tests/unit/store/bench.h"

#include <check.h>
#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/unit/unit.h"

void bench_make(struct bench *bench, struct retention retention)
{
	*bench = (struct bench){.retention = retention, .now_ns = BENCH_EPOCH_NS};
	snprintf(bench->dir, sizeof(bench->dir), "%s/kprof-test-XXXXXX",
		 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
	ck_assert_ptr_nonnull(mkdtemp(bench->dir));
	snprintf(bench->path, sizeof(bench->path), "%s/db", bench->dir);
}

int bench_open(struct bench *bench)
{
	struct failure failure = {0};
	if (!bench->file && file_open(bench->path, FILE_EXCLUSIVE, &bench->file, &failure) < 0)
		return failure.code;
	return store_open(bench->file, &bench->retention, bench->now_ns, &bench->store, &failure);
}

void bench_close(struct bench *bench)
{
	store_free(bench->store);
	file_free(bench->file);
	bench->store = NULL;
	bench->file = NULL;
}

void bench_destroy(struct bench *bench)
{
	bench_close(bench);
	const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};
	for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++) {
		char path[sizeof(bench->path) + 16];
		snprintf(path, sizeof(path), "%s%s", bench->path, suffixes[i]);
		unlink(path);
	}
	ck_assert_int_eq(rmdir(bench->dir), 0);
}

int bench_settle(struct bench *bench)
{
	int rc;
	while ((rc = store_fold(bench->store, bench->now_ns)) > 0)
		continue;
	while (rc >= 0 && (rc = store_apply_retention(bench->store, bench->now_ns)) > 0)
		continue;
	return rc;
}

/* Static, so that only the store allocates. */
static uint64_t columns[COLUMN_COUNT][BLOCK_MAX_RECORDS];

static struct sums fill_records(struct parcel parcel, struct records *records)
{
	*records = (struct records){.count = parcel.count, .capacity = parcel.count};
	for (int column = 0; column <= COLUMN_STREAM; column++)
		records->columns[column] = columns[column];
	struct sums sums = {.count = parcel.count};
	uint64_t seed = (uint64_t)parcel.source << 32 | parcel.number;
	for (size_t row = 0; row < parcel.count; row++) {
		columns[COLUMN_SHAPE][row] = row % BENCH_MAX_NAMES;
		columns[COLUMN_START][row] = parcel.start_ns + row * MILLISECOND_NS;
		columns[COLUMN_DURATION][row] = 100000 + unit_random(&seed) % 65536;
		sums.total_ns += columns[COLUMN_DURATION][row];
	}
	return sums;
}

static int commit(struct bench *bench, struct parcel parcel, struct batch *batch)
{
	Kprof__Source source = KPROF__SOURCE__INIT;
	source.job = "job";
	source.has_uid = source.has_pid = true;
	source.pid = parcel.source;
	struct identity identity = {.connection = 1, .source = &source};
	memcpy(identity.source_id, &parcel.source, sizeof(parcel.source));

	struct source_progress progress = {0};
	int rc = store_begin(bench->store, bench->now_ns);
	if (rc == 0)
		rc = store_connect(bench->store, &identity, &progress);
	if (rc == 0)
		rc = store_append(bench->store, &identity, batch, &progress);
	if (rc == 0)
		rc = store_commit(bench->store);
	free(progress.job);
	if (rc == 0 && (progress.refusal || progress.stored_batch != parcel.number))
		ck_abort_msg("batch %lu was not stored", parcel.number);
	return rc;
}

static int commit_with_notes(struct bench *bench, struct parcel parcel, struct batch batch)
{
	Kprof__Device device = KPROF__DEVICE__INIT;
	Kprof__Span span = KPROF__SPAN__INIT;
	Kprof__Loss loss = KPROF__LOSS__INIT;
	Kprof__StateChange pause = KPROF__STATE_CHANGE__INIT;
	span.from_ns = loss.time_ns = pause.time_ns = parcel.start_ns;
	loss.count = 1;
	pause.state = KPROF__TRACING_STATE__STATE_PAUSED;

	Kprof__Batch notes = KPROF__BATCH__INIT;
	notes.number = parcel.number;
	notes.goodbye = parcel.goodbye;
	notes.n_devices = notes.n_spans = notes.n_losses = notes.n_states = 1;
	notes.devices = (Kprof__Device *[]){&device};
	notes.spans = (Kprof__Span *[]){&span};
	notes.losses = (Kprof__Loss *[]){&loss};
	notes.states = (Kprof__StateChange *[]){&pause};
	batch.notes = &notes;
	return commit(bench, parcel, &batch);
}

int bench_send(struct bench *bench, struct parcel parcel, struct sums *sent)
{
	char texts[BENCH_MAX_NAMES][32];
	struct batch_name names[BENCH_MAX_NAMES];
	struct batch_name *name_list[BENCH_MAX_NAMES];
	struct block_name block_names[BENCH_MAX_NAMES];
	struct block_shape shapes[BENCH_MAX_NAMES];
	size_t count = parcel.count < BENCH_MAX_NAMES ? parcel.count : BENCH_MAX_NAMES;
	for (uint32_t i = 0; i < count; i++) {
		snprintf(texts[i], sizeof(texts[i]), "name%u_of_%u", i, parcel.source);
		names[i] = (struct batch_name){.kind = parcel.kind, .text = texts[i]};
		name_list[i] = &names[i];
		block_names[i] = (struct block_name){.kind = parcel.kind};
		shapes[i] = (struct block_shape){i, shape_none};
	}
	struct batch batch = {.names = name_list,
			      .block = {.name_count = count,
					.names = block_names,
					.shape_count = count,
					.shapes = shapes}};
	struct sums sums = fill_records(parcel, &batch.block.records);
	int rc = commit_with_notes(bench, parcel, batch);
	sent->count += rc == 0 ? sums.count : 0;
	sent->total_ns += rc == 0 ? sums.total_ns : 0;
	return rc;
}

struct tallying {
	struct snapshot *snapshot;
	struct tally *tally;
	const struct period *period;
	struct sums *sums;
};

static int tally_name(void *context, const struct stored_name *name)
{
	(void)name;
	++*(uint64_t *)context;
	return 0;
}

/* Whatever refers to a name must find it. */
static int check_name(struct snapshot *snapshot, int64_t id)
{
	uint64_t found = 0;
	int rc = snapshot_each_name(snapshot, id, tally_name, &found);
	return rc == 0 && found != 1 ? -ENOENT : rc;
}

static int tally_rollup(void *context, const struct rollup_row *row)
{
	struct tallying *tallying = context;
	struct rollup rollup;
	int rc = rollup_decode(row->encoded, tallying->period->window.from_ns, &rollup);
	tallying->sums->count += rollup.stats.count;
	tallying->sums->total_ns += rollup.stats.total_ns;
	rollup_release(&rollup);
	return rc < 0 ? rc : check_name(tallying->snapshot, row->name);
}

static int tally_period(struct tallying tallying, const struct period *period, struct sums *sums)
{
	tallying.period = period;
	tallying.sums = sums;
	int rc = 0;
	for (int kind = 0; rc == 0 && kind < KIND_COUNT; kind++)
		rc = snapshot_each_rollup(tallying.snapshot, period, kind, SNAPSHOT_ANY,
					  tally_rollup, &tallying);
	return rc;
}

static int tally_minute(void *context, const struct period *minute)
{
	struct tallying *tallying = context;
	return tally_period(*tallying, minute, &tallying->tally->minutes);
}

static int tally_hour(void *context, const struct period *hour)
{
	struct tallying *tallying = context;
	tallying->tally->lost += hour->losses[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL];
	int rc = tally_period(*tallying, hour, &tallying->tally->hours);
	return rc < 0 ? rc
		      : snapshot_each_minute(tallying->snapshot, hour->source, hour->window,
					     tally_minute, tallying);
}

static int tally_block(void *context, const struct block_row *row)
{
	struct tallying *tallying = context;
	struct sums *all[] = {&tallying->tally->blocks, &tallying->tally->minutes,
			      &tallying->tally->hours};
	size_t counted_in = row->id > snapshot_facts(tallying->snapshot).folded_block ? 3 : 1;
	struct block block;
	int rc = snapshot_read_block(tallying->snapshot, row->id, &block);
	for (size_t i = 0; rc == 0 && i < counted_in; i++) {
		all[i]->count += block.records.count;
		for (size_t record = 0; record < block.records.count; record++)
			all[i]->total_ns += block.records.columns[COLUMN_DURATION][record];
	}
	for (size_t i = 0; rc == 0 && i < block.name_count; i++)
		rc = check_name(tallying->snapshot, block.names[i].id);
	block_release(&block);
	return rc;
}

static int tally_source(void *context, int64_t id)
{
	struct tallying *tallying = context;
	struct stored_source source;
	int rc = snapshot_source(tallying->snapshot, id, &source);
	stored_source_release(&source);
	tallying->tally->sources++;
	return rc == -ENOENT ? 0 : rc;
}

int bench_tally(struct bench *bench, struct tally *tally)
{
	*tally = (struct tally){0};
	struct snapshot *snapshot = snapshot_new(bench->file, NULL, NULL);
	if (!snapshot)
		return -ENOMEM;
	struct tallying tallying = {.snapshot = snapshot, .tally = tally};
	int rc = snapshot_begin(snapshot);
	if (rc == 0)
		rc = snapshot_each_hour(snapshot, SNAPSHOT_ANY, WINDOW_ALL, tally_hour, &tallying);
	if (rc == 0)
		rc = snapshot_each_block(snapshot, SNAPSHOT_ANY, WINDOW_ALL, tally_block,
					 &tallying);
	if (rc == 0)
		rc = snapshot_each_source(snapshot, 0, false, tally_source, &tallying);
	if (rc == 0)
		rc = snapshot_each_name(snapshot, SNAPSHOT_ANY, tally_name, &tally->names);
	rc = snapshot_end(snapshot, rc, &(struct failure){0});
	snapshot_free(snapshot);
	return rc;
}

void bench_check_integrity(const struct bench *bench)
{
	sqlite3 *db;
	sqlite3_stmt *check;
	ck_assert_int_eq(sqlite3_open(bench->path, &db), SQLITE_OK);
	ck_assert_int_eq(sqlite3_prepare_v2(db, "PRAGMA integrity_check", -1, &check, NULL),
			 SQLITE_OK);
	ck_assert_int_eq(sqlite3_step(check), SQLITE_ROW);
	ck_assert_str_eq((const char *)sqlite3_column_text(check, 0), "ok");
	sqlite3_finalize(check);
	sqlite3_close(db);
}
