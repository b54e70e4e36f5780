/* Notes what a batch means for steps: the tracks that have more to search, late records, marks. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/busy/busy.h"
#include "daemon/store/steps/ahead.h"
#include "daemon/store/steps/cpu_clock.h"

/* The marks of this many batches wait for their records. It matters only if those never come. */
#define MAX_WAITING_BATCHES 4096

static void count_late(struct db *db, int64_t source, const struct records *records,
		       uint64_t device, uint64_t until_ns)
{
	struct extent late = EXTENT_EMPTY;
	uint64_t count = 0;
	for (size_t row = 0; row < records->count; row++) {
		if (records->columns[COLUMN_START][row] < until_ns &&
		    records_value(records, COLUMN_DEVICE, row) == device) {
			extent_merge(&late, extent_of_row(records, row));
			count++;
		}
	}
	if (count)
		DB_RUN(db,
		       "UPDATE step_tracks SET late_records = late_records + ?3,"
		       " late_from_ns = coalesce(min(late_from_ns, ?4), ?4),"
		       " late_until_ns = coalesce(max(late_until_ns, ?5), ?5)"
		       " WHERE source = ?1 AND device = ?2",
		       DB_INT(source), DB_INT(device), DB_INT(count), DB_INT(late.first_ns),
		       DB_INT(late.last_ns + 1));
}

static void note_records(struct store *store, int64_t source, bool imported,
			 const struct batch *batch)
{
	struct db *db = &store->db;
	const struct block *block = &(struct block){.records = batch->records};
	struct extent extent = batch->extent;
	for (struct device_walk walk = {0}; device_walk_next(&walk, block);) {
		/* This is all that a running job's batch needs, unless it is late. */
		DB_RUN(db,
		       "UPDATE step_tracks SET newest_ns = max(newest_ns, ?), arrival_ns = ?"
		       " WHERE source = ? AND device = ? AND pending AND until_ns <= ?",
		       DB_INT(extent.last_ns), DB_INT(store->clock.now_ns), DB_INT(source),
		       DB_INT(walk.device), DB_INT(extent.first_ns));
		if (db_changes(db))
			continue;
		DB_RUN(db,
		       "INSERT INTO step_tracks (source, device, newest_ns, arrival_ns, imported,"
		       " due_ns) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET pending = 1,"
		       " newest_ns = max(newest_ns, excluded.newest_ns),"
		       " arrival_ns = excluded.arrival_ns",
		       DB_INT(source), DB_INT(walk.device), DB_INT(extent.last_ns),
		       DB_INT(store->clock.now_ns), DB_INT(imported), DB_INT(extent.first_ns));
		uint64_t until_ns = (uint64_t)DB_VALUE(
			db, "SELECT until_ns FROM step_tracks WHERE source = ? AND device = ?",
			DB_INT(source), DB_INT(walk.device));
		if (extent.first_ns < until_ns)
			count_late(db, source, &block->records, walk.device, until_ns);
	}
}

static void note_marks(struct store *store, int64_t source, const Kprof__Batch *notes)
{
	struct db *db = &store->db;
	uint64_t previous_ns = 0;
	uint64_t last_ns = 0;
	buffer_clear(&store->encoded);
	for (size_t i = 0; i < notes->n_step_marks; i++) {
		uint64_t time_ns = MIN(notes->step_marks[i], LIMIT_TIME_NS);
		buffer_append_varint(&store->encoded, time_ns - previous_ns);
		previous_ns = time_ns;
		last_ns = MAX(last_ns, time_ns);
	}
	db_check(db, store->encoded.failed ? -ENOMEM : 0);
	DB_RUN(db, "INSERT OR REPLACE INTO step_marks VALUES (?, ?, ?, ?)", DB_INT(source),
	       DB_INT(notes->number), DB_INT(last_ns),
	       DB_BLOB(store->encoded.data, store->encoded.length));
	DB_RUN(db, "DELETE FROM step_marks WHERE source = ? AND batch <= ? - ?", DB_INT(source),
	       DB_INT(notes->number), DB_INT(MAX_WAITING_BATCHES));
	DB_RUN(db, "UPDATE step_tracks SET pending = 1 WHERE source = ? AND NOT pending",
	       DB_INT(source));
}

static void note_goodbye(struct db *db, int64_t source)
{
	DB_RUN(db, "UPDATE step_tracks SET pending = 1 WHERE source = ?", DB_INT(source));
	if (!db_changes(db))
		DB_RUN(db, "DELETE FROM step_marks WHERE source = ?", DB_INT(source));
}

void steps_note_batch(struct store *store, int64_t source, bool imported, const struct batch *batch)
{
	uint64_t mark_ns = steps_start_clock(store);
	if (batch->records.count && kind_family(batch->kind) == FAMILY_GPU)
		note_records(store, source, imported, batch);
	if (batch->notes->n_step_marks)
		note_marks(store, source, batch->notes);
	if (batch->notes->goodbye) {
		note_goodbye(&store->db, source);
		ahead_note_goodbye(store, source);
	}
	steps_stop_clock(store, mark_ns);
}
