/* Stores what a batch brings beside its records, such as devices, losses, states and spans. */
#include "daemon/store/sqlite/rows.h"
#include "daemon/store/write/internal.h"

static void store_device(struct store *store, int64_t source, const Kprof__Device *device)
{
	rows_pack(&store->db, &device->base, &store->encoded);
	/* The fleet has a device's facts in each of its rollups. */
	DB_RUN(&store->db,
	       "UPDATE sources SET resend = 1 WHERE id = ?1"
	       " AND EXISTS (SELECT 1 FROM busy_tracks WHERE source = ?1 AND device = ?2)"
	       " AND ?3 IS NOT (SELECT facts FROM devices WHERE source = ?1 AND ordinal = ?2)",
	       DB_INT(source), DB_INT(device->ordinal),
	       DB_BLOB(store->encoded.data, store->encoded.length));
	DB_RUN(&store->db, "INSERT OR REPLACE INTO devices VALUES (?, ?, ?)", DB_INT(source),
	       DB_INT(device->ordinal), DB_BLOB(store->encoded.data, store->encoded.length));
}

/* Versions are known only after the hello, so they are the one part of an identity that changes. */
static void store_versions(struct store *store, int64_t source, Kprof__Versions *versions)
{
	struct db *db = &store->db;
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT identity FROM sources WHERE id = ?", DB_INT(source));
	if (!db_row(db, query))
		return;
	Kprof__Source *stored = rows_unpack(db, query, 0, &kprof__source__descriptor);
	sqlite3_reset(query);
	if (!stored)
		return;
	Kprof__Source changed = *stored;
	changed.versions = versions;
	rows_pack(db, &changed.base, &store->encoded);
	kprof__source__free_unpacked(stored, NULL);
	DB_RUN(db, "UPDATE sources SET identity = ? WHERE id = ?",
	       DB_BLOB(store->encoded.data, store->encoded.length), DB_INT(source));
}

/* Gaps and spans are deleted with the hour that they lie in, so there has to be one. */
static void ensure_hour(struct store *store, int64_t source, uint64_t time_ns)
{
	periods_touch(store, source, true, time_ns, EXTENT_EMPTY);
}

static void store_state(struct store *store, int64_t source, const Kprof__StateChange *change)
{
	struct db *db = &store->db;
	/* Records have come again, so that silence was idleness, and nothing was missed. */
	if (change->state == KPROF__TRACING_STATE__STATE_TRACING)
		DB_RUN(db, "DELETE FROM gaps WHERE source = ? AND to_ns IS NULL AND state = ?",
		       DB_INT(source), DB_INT(KPROF__TRACING_STATE__STATE_SILENT));
	/* A sender takes a state back by ending it where it began. */
	DB_RUN(db, "DELETE FROM gaps WHERE source = ? AND to_ns IS NULL AND from_ns = ?",
	       DB_INT(source), DB_INT(change->time_ns));
	DB_RUN(db, "UPDATE gaps SET to_ns = ? WHERE source = ? AND to_ns IS NULL",
	       DB_INT(change->time_ns), DB_INT(source));
	if (db_changes(db))
		ensure_hour(store, source, change->time_ns);
	if (change->state != KPROF__TRACING_STATE__STATE_TRACING)
		DB_RUN(db, "INSERT INTO gaps (source, from_ns, state, reason) VALUES (?, ?, ?, ?)",
		       DB_INT(source), DB_INT(change->time_ns), DB_INT(change->state),
		       DB_TEXT(change->reason));
}

static void store_span(struct store *store, int64_t source, const Kprof__Span *span)
{
	ensure_hour(store, source, span->from_ns);
	DB_RUN(&store->db, "INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?)", DB_INT(source),
	       DB_INT(span->number), DB_INT(span->from_ns),
	       DB_OPTIONAL(span->has_to_ns, span->to_ns));
}

bool notes_store_communicators(struct store *store, int64_t source,
			       const Kprof__Communicator *const *communicators, size_t count)
{
	struct db *db = &store->db;
	bool changed = false;
	for (size_t i = 0; i < count; i++) {
		const Kprof__Communicator *communicator = communicators[i];
		rows_pack(db, &communicator->base, &store->encoded);
		DB_RUN(db,
		       "INSERT INTO communicators VALUES (?1, ?2, ?3, ?4) ON CONFLICT"
		       " DO UPDATE SET change = ?3, data = ?4 WHERE change <= ?3 AND data <> ?4",
		       DB_INT(source), DB_INT(communicator->id), DB_INT(communicator->change),
		       DB_BLOB(store->encoded.data, store->encoded.length));
		changed |= db_changes(db);
	}
	if (!changed)
		return false;
	DB_RUN(db,
	       "DELETE FROM communicators WHERE source = ?1 AND id IN (SELECT id FROM communicators"
	       " WHERE source = ?1 ORDER BY change DESC LIMIT -1 OFFSET ?2)",
	       DB_INT(source), DB_INT(LIMIT_COMMUNICATORS));
	/* A source is kept for as long as it has an hour. */
	ensure_hour(store, source, store->now_ns);
	return true;
}

void notes_store(struct store *store, int64_t source, const struct batch *batch)
{
	const Kprof__Batch *notes = batch->notes;
	if (notes->versions)
		store_versions(store, source, notes->versions);
	for (size_t i = 0; i < notes->n_devices; i++)
		store_device(store, source, notes->devices[i]);
	for (size_t i = 0; i < notes->n_losses; i++)
		periods_add_loss(store, source, notes->losses[i]->time_ns, notes->losses[i]->cause,
				 notes->losses[i]->count);
	periods_add_loss(store, source, batch->invalid_ns ? batch->invalid_ns : store->now_ns,
			 KPROF__LOSS_CAUSE__LOSS_INVALID, batch->invalid);
	for (size_t i = 0; i < notes->n_states; i++)
		store_state(store, source, notes->states[i]);
	for (size_t i = 0; i < notes->n_spans; i++)
		store_span(store, source, notes->spans[i]);
	notes_store_communicators(store, source,
				  (const Kprof__Communicator *const *)notes->communicators,
				  notes->n_communicators);
}
