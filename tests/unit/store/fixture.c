/* Makes a real store in a scratch folder, writes records to it and reads them back. */
#include "tests/unit/store/fixture.h"

#include <check.h>
#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/unit/unit.h"

void fixture_make(struct fixture *fixture, struct retention retention)
{
	*fixture = (struct fixture){.retention = retention, .now_ns = FIXTURE_EPOCH_NS, .boot = 1};
	snprintf(fixture->dir, sizeof(fixture->dir), "%s/kprof-test-XXXXXX",
		 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
	ck_assert_ptr_nonnull(mkdtemp(fixture->dir));
	snprintf(fixture->path, sizeof(fixture->path), "%s/db", fixture->dir);
}

struct store_time fixture_time(const struct fixture *fixture)
{
	return (struct store_time){fixture->now_ns + (uint64_t)fixture->wall_error_ns,
				   fixture->now_ns, fixture->boot};
}

int fixture_open(struct fixture *fixture)
{
	struct failure failure = {0};
	if (!fixture->file &&
	    file_open(fixture->path, FILE_EXCLUSIVE, &fixture->file, &failure) < 0)
		return failure.code;
	return store_open(fixture->file, &fixture->retention, fixture_time(fixture),
			  &fixture->store, &failure);
}

void fixture_close(struct fixture *fixture)
{
	store_free(fixture->store);
	file_free(fixture->file);
	fixture->store = NULL;
	fixture->file = NULL;
}

void fixture_destroy(struct fixture *fixture)
{
	fixture_close(fixture);
	const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};
	for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++) {
		char path[sizeof(fixture->path) + 16];
		snprintf(path, sizeof(path), "%s%s", fixture->path, suffixes[i]);
		unlink(path);
	}
	ck_assert_int_eq(rmdir(fixture->dir), 0);
}

int fixture_settle(struct fixture *fixture)
{
	int rc;
	while ((rc = store_fold(fixture->store, fixture_time(fixture))) > 0)
		continue;
	while (rc >= 0 && (rc = store_apply_retention(fixture->store, fixture_time(fixture))) > 0)
		continue;
	return rc;
}

/* Static, so that only the store allocates. */
static uint64_t columns[COLUMN_COUNT][BLOCK_MAX_RECORDS];

static struct sums fill_records(struct test_batch sent_batch, struct records *records)
{
	*records = (struct records){.count = sent_batch.count, .capacity = sent_batch.count};
	for (int column = 0; column <= COLUMN_STREAM; column++)
		records->columns[column] = columns[column];
	struct sums sums = {.count = sent_batch.count};
	uint64_t seed = (uint64_t)sent_batch.source << 32 | sent_batch.number;
	for (size_t row = 0; row < sent_batch.count; row++) {
		columns[COLUMN_SHAPE][row] = row % FIXTURE_MAX_NAMES;
		columns[COLUMN_START][row] =
			sent_batch.start_ns + row * (sent_batch.step_ns ?: MILLISECOND_NS);
		columns[COLUMN_DURATION][row] = 100000 + unit_random(&seed) % 65536;
		sums.total_ns += columns[COLUMN_DURATION][row];
	}
	return sums;
}

int fixture_commit(struct fixture *fixture, uint32_t pid, struct batch *batch)
{
	Kprof__Source source = KPROF__SOURCE__INIT;
	source.job = "job";
	source.has_uid = source.has_pid = true;
	source.pid = pid;
	source.uid = fixture->uid;
	struct identity identity = {.connection = 1, .source = &source};
	memcpy(identity.source_id, &pid, sizeof(pid));

	struct source_progress progress = {0};
	int rc = store_begin(fixture->store, fixture_time(fixture));
	if (rc == 0)
		rc = store_connect(fixture->store, &identity, &progress);
	if (rc == 0)
		rc = store_append(fixture->store, &identity, batch, &progress);
	if (rc == 0)
		rc = store_commit(fixture->store);
	free(progress.job);
	if (rc == 0 && (progress.refusal || progress.stored_batch != batch->notes->number))
		ck_abort_msg("batch %lu was not stored", batch->notes->number);
	return rc;
}

static int commit_with_notes(struct fixture *fixture, struct test_batch sent_batch,
			     struct batch batch)
{
	Kprof__Device device = KPROF__DEVICE__INIT;
	Kprof__Span span = KPROF__SPAN__INIT;
	Kprof__Loss loss = KPROF__LOSS__INIT;
	Kprof__StateChange pause = KPROF__STATE_CHANGE__INIT;
	span.from_ns = loss.time_ns = pause.time_ns = sent_batch.start_ns;
	loss.count = 1;
	pause.state = KPROF__TRACING_STATE__STATE_PAUSED;

	Kprof__Batch notes = KPROF__BATCH__INIT;
	notes.number = sent_batch.number;
	notes.goodbye = sent_batch.goodbye;
	notes.n_devices = notes.n_spans = notes.n_losses = notes.n_states = 1;
	notes.devices = (Kprof__Device *[]){&device};
	notes.spans = (Kprof__Span *[]){&span};
	notes.losses = (Kprof__Loss *[]){&loss};
	notes.states = (Kprof__StateChange *[]){&pause};
	batch.notes = &notes;
	return fixture_commit(fixture, sent_batch.source, &batch);
}

int fixture_send(struct fixture *fixture, struct test_batch sent_batch, struct sums *sent)
{
	char texts[FIXTURE_MAX_NAMES][32];
	struct defined_name names[FIXTURE_MAX_NAMES];
	struct block_shape page[FIXTURE_MAX_NAMES];
	struct definitions definitions = {.name_pages = {names}, .shape_pages = {page}};
	size_t count = sent_batch.count < FIXTURE_MAX_NAMES ? sent_batch.count : FIXTURE_MAX_NAMES;
	for (uint32_t i = 0; i < count; i++) {
		snprintf(texts[i], sizeof(texts[i]), "name%u_of_%u", i, sent_batch.source);
		names[i] = (struct defined_name){.kind = sent_batch.kind, .text = texts[i]};
		page[i] = (struct block_shape){i, shape_none};
	}
	struct batch batch = {.kind = sent_batch.kind,
			      .definitions = &definitions,
			      .name_count = count,
			      .shape_count = count};
	struct sums sums = fill_records(sent_batch, &batch.records);
	batch.extent = records_extent(&batch.records);
	int rc = commit_with_notes(fixture, sent_batch, batch);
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

int fixture_tally(struct fixture *fixture, struct tally *tally)
{
	*tally = (struct tally){0};
	struct snapshot *snapshot = snapshot_new(fixture->file, NULL, NULL);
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
		rc = snapshot_each_source(snapshot, tally_source, &tallying);
	if (rc == 0)
		rc = snapshot_each_name(snapshot, SNAPSHOT_ANY, tally_name, &tally->names);
	rc = snapshot_end(snapshot, rc, &(struct failure){0});
	snapshot_free(snapshot);
	return rc;
}

void fixture_check_integrity(const struct fixture *fixture)
{
	sqlite3 *db;
	sqlite3_stmt *check;
	ck_assert_int_eq(sqlite3_open(fixture->path, &db), SQLITE_OK);
	ck_assert_int_eq(sqlite3_prepare_v2(db, "PRAGMA integrity_check", -1, &check, NULL),
			 SQLITE_OK);
	ck_assert_int_eq(sqlite3_step(check), SQLITE_ROW);
	ck_assert_str_eq((const char *)sqlite3_column_text(check, 0), "ok");
	sqlite3_finalize(check);
	sqlite3_close(db);
}
