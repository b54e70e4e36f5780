/* Stores the life of a source: its hello, its batches, its disconnection and its clearing. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/write/internal.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* A source's rate is averaged over one to two times this long. */
#define RATE_MARK_NS (5 * SECOND_NS)

#define KEY_OF(identity) \
	DB_BLOB((identity)->source_id, SOURCE_ID_BYTES), DB_INT((identity)->source->uid)

/* Returns whether the stored identity is damaged. */
static bool read_job(struct store *store, sqlite3_stmt *query, int column, uint32_t uid,
		     struct source_progress *progress)
{
	bool damaged;
	Kprof__Source *stored = rows_identity(&store->db, query, column, uid, &damaged);
	if (!stored)
		return false;
	progress->has_rank = stored->has_rank;
	progress->rank = stored->rank;
	progress->job = stored->job;
	stored->job = NULL;
	kprof__source__free_unpacked(stored, NULL);
	return damaged;
}

/* A source that connects again says who it is, which mends a damaged row. */
static void replace_identity(struct store *store, int64_t id, const Kprof__Source *source,
			     struct source_progress *progress)
{
	rows_pack(&store->db, &source->base, &store->encoded);
	DB_RUN(&store->db, "UPDATE sources SET identity = ? WHERE id = ?",
	       DB_BLOB(store->encoded.data, store->encoded.length), DB_INT(id));
	if (source->job && !(progress->job = strdup(source->job)))
		db_check(&store->db, -ENOMEM);
}

/* A hello may have waited for the daemon, but a client's time is trusted only so far. */
static uint64_t hello_time_ns(const struct identity *identity, uint64_t now_ns)
{
	if (!identity->began_ns || identity->began_ns >= now_ns)
		return now_ns;
	return now_ns - identity->began_ns > HOUR_NS ? now_ns - HOUR_NS : identity->began_ns;
}

/* Returns the id of the source's row, which is created if there is none. */
static int64_t find_source(struct store *store, const struct identity *identity, bool with_job,
			   struct source_progress *progress)
{
	struct db *db = &store->db;
	free(progress->job);
	*progress = (struct source_progress){0};
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT id, stored_batch, finished, identity FROM sources WHERE source_id = ?"
		" AND uid = ?",
		KEY_OF(identity));
	if (db_row(db, query)) {
		int64_t id = sqlite3_column_int64(query, 0);
		progress->stored_batch = db_unsigned(query, 1);
		progress->finished = sqlite3_column_int(query, 2);
		bool damaged =
			with_job && read_job(store, query, 3, identity->source->uid, progress);
		sqlite3_reset(query);
		if (damaged)
			replace_identity(store, id, identity->source, progress);
		return id;
	}
	rows_pack(db, &identity->source->base, &store->encoded);
	DB_RUN(db,
	       "INSERT INTO sources (source_id, uid, hello_ns, arrival_ns, mark_ns,"
	       " old_mark_ns, identity, heard_ns) VALUES (?1, ?2, ?5, ?3, ?3, ?3, ?4, ?6)",
	       KEY_OF(identity), DB_INT(store->clock.now_ns),
	       DB_BLOB(store->encoded.data, store->encoded.length),
	       DB_INT(hello_time_ns(identity, store->now_ns)), DB_INT(store->now_ns));
	if (with_job && identity->source->job && !(progress->job = strdup(identity->source->job)))
		db_check(db, -ENOMEM);
	return sqlite3_last_insert_rowid(db->handle);
}

int store_connect(struct store *store, const struct identity *identity,
		  struct source_progress *progress)
{
	assert(store_in_transaction(store));
	int64_t id = find_source(store, identity, true, progress);
	DB_RUN(&store->db,
	       "UPDATE sources SET connection = ?, arrival_ns = ?, heard_ns = ?, version = version + 1"
	       " WHERE id = ? AND NOT finished",
	       DB_INT(identity->connection), DB_INT(store->clock.now_ns), DB_INT(store->now_ns),
	       DB_INT(id));
	return store_checked(store);
}

/* Returns whether the id is stored with or without a content id, and then gives it to the identity.
 */
static bool take_file_id(struct db *db, const ProtobufCBinaryData *id, bool with_content_id,
			 struct identity *identity)
{
	if (!DB_VALUE(db,
		      "SELECT 1 FROM sources WHERE source_id = ? AND uid = ?"
		      " AND (content_id NOT NULL) = ?",
		      DB_BLOB(id->data, SOURCE_ID_BYTES), DB_INT(identity->source->uid),
		      DB_INT(with_content_id)))
		return false;
	memcpy(identity->source_id, id->data, SOURCE_ID_BYTES);
	return true;
}

/* Returns whether another file brought the same records, and then gives the identity their id. */
static bool take_equal_source(struct store *store, const Kprof__Hello *hello,
			      struct identity *identity)
{
	struct db *db = &store->db;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT source_id, identity FROM sources WHERE content_id = ? AND uid = ?"
		" AND coalesce(content_rank = ?, 1) ORDER BY id",
		DB_BLOB(hello->content_id.data, SOURCE_ID_BYTES), DB_INT(identity->source->uid),
		DB_OPTIONAL(hello->has_content_rank, hello->content_rank));
	bool found = false;
	while (!found && db_row(db, query)) {
		struct source_progress stored = {0};
		read_job(store, query, 1, identity->source->uid, &stored);
		bool same_job = stored.job && hello->job && strcmp(stored.job, hello->job) == 0;
		free(stored.job);
		const void *id = sqlite3_column_blob(query, 0);
		found = (same_job || !hello->job_is_named) && id &&
			sqlite3_column_bytes(query, 0) == SOURCE_ID_BYTES;
		if (found)
			memcpy(identity->source_id, id, SOURCE_ID_BYTES);
	}
	sqlite3_reset(query);
	return found;
}

int store_connect_import(struct store *store, const Kprof__Hello *hello, struct identity *identity,
			 struct source_progress *progress, bool *by_content)
{
	assert(store_in_transaction(store) && hello->has_content_id);
	struct db *db = &store->db;
	bool is_repeat = take_file_id(db, &hello->source_id, true, identity);
	bool is_former = !is_repeat && take_file_id(db, &hello->source_id, false, identity);
	for (size_t i = 0; !is_repeat && !is_former && i < hello->n_former_ids; i++)
		is_former = take_file_id(db, &hello->former_ids[i], false, identity);
	bool is_new = !is_repeat && !is_former && !take_equal_source(store, hello, identity);
	*by_content = !is_former;

	/* A new source keeps its file's id, which is all that kprofctl 0.1.0 looks for. */
	int rc = store_connect(store, identity, progress);
	if (rc < 0 || !is_new)
		return rc;
	DB_RUN(db,
	       "UPDATE sources SET content_id = ?3, content_rank = ?4 WHERE source_id = ?1 AND uid = ?2",
	       KEY_OF(identity), DB_BLOB(hello->content_id.data, SOURCE_ID_BYTES),
	       DB_OPTIONAL(hello->has_content_rank, hello->content_rank));
	return store_checked(store);
}

static void advance_source(struct store *store, int64_t id, const struct identity *identity,
			   const struct batch *batch)
{
	struct extent extent = batch->extent;
	size_t count = batch->records.count;
	if (count && !kind_is_in(batch->kind, KINDS_TRACED))
		count = 0;
	bool goodbye = batch->notes->goodbye;
	DB_RUN(&store->db,
	       "UPDATE sources SET old_mark_ns = mark_ns, old_mark_records = mark_records,"
	       " mark_ns = ?1, mark_records = records WHERE id = ?2 AND abs(?1 - mark_ns) >= ?3",
	       DB_INT(store->clock.now_ns), DB_INT(id), DB_INT(RATE_MARK_NS));
	DB_RUN(&store->db,
	       "UPDATE sources SET stored_batch = ?2, finished = ?3, connection = ?4,"
	       " arrival_ns = ?5, heard_ns = ?9, version = version + 1, bare = bare AND ?6 = 0,"
	       " records = records + ?6, first_ns = coalesce(min(first_ns, ?7), first_ns, ?7),"
	       " end_ns = coalesce(max(end_ns, ?8), end_ns, ?8) WHERE id = ?1",
	       DB_INT(id), DB_INT(batch->notes->number), DB_INT(goodbye),
	       DB_OPTIONAL(!goodbye, identity->connection), DB_INT(store->clock.now_ns),
	       DB_INT(count), DB_OPTIONAL(count, extent.first_ns),
	       DB_OPTIONAL(count, extent.end_ns), DB_INT(store->now_ns));
}

/* A program that outlives the database it started with goes on in the new one, and says so. */
static void note_missing_start(struct store *store, int64_t id)
{
	periods_touch(store, id, true, store->now_ns, EXTENT_EMPTY);
	DB_RUN(&store->db,
	       "INSERT INTO gaps (source, from_ns, to_ns, state, reason) VALUES (?, 0, ?, ?, ?)",
	       DB_INT(id), DB_INT(store->now_ns), DB_INT(KPROF__TRACING_STATE__STATE_PARTIAL),
	       DB_TEXT("its earlier records were cleared, or went to another database"));
}

static const char *refusal_of(const struct identity *identity, uint64_t number,
			      const struct source_progress *progress)
{
	if (progress->finished)
		return "this source has said goodbye already";
	if (identity->source->imported && number != progress->stored_batch + 1)
		return "the start of this import was cleared while it ran: import the file again";
	return NULL;
}

int store_append(struct store *store, const struct identity *identity, struct batch *batch,
		 struct source_progress *progress)
{
	assert(store_in_transaction(store));
	uint64_t number = batch->notes->number;
	int64_t id = find_source(store, identity, false, progress);
	if (number <= progress->stored_batch)
		return store_checked(store);
	progress->refusal = refusal_of(identity, number, progress);
	if (progress->refusal)
		return store_checked(store);

	if (number != progress->stored_batch + 1)
		note_missing_start(store, id);
	notes_store(store, id, batch);
	steps_note_batch(store, id, identity->source->imported, batch);
	if (batch->records.count) {
		blocks_add(store, id, identity->source->uid, batch);
		steps_search_source_ahead(store, id);
	}
	advance_source(store, id, identity, batch);
	observe_batch(store, identity, batch);
	progress->stored_batch = number;
	progress->finished = batch->notes->goodbye;
	return store_checked(store);
}

int store_communicator(struct store *store, const struct identity *identity,
		       const Kprof__Communicator *communicator)
{
	assert(store_in_transaction(store));
	int64_t id =
		DB_VALUE(&store->db,
			 "SELECT id FROM sources WHERE source_id = ? AND uid = ? AND NOT finished",
			 KEY_OF(identity));
	if (id && notes_store_communicators(store, id, &communicator, 1))
		DB_RUN(&store->db, "UPDATE sources SET version = version + 1 WHERE id = ?",
		       DB_INT(id));
	return store_checked(store);
}

int store_disconnect(struct store *store, const struct identity *identity)
{
	assert(store_in_transaction(store));
	DB_RUN(&store->db,
	       "UPDATE sources SET connection = NULL, arrival_ns = ?3, heard_ns = ?5,"
	       " version = version + 1 WHERE source_id = ?1 AND uid = ?2 AND connection = ?4",
	       KEY_OF(identity), DB_INT(store->clock.now_ns), DB_INT(identity->connection),
	       DB_INT(store->now_ns));
	return store_checked(store);
}

/* A new row takes over the stream where the cleared one stopped. */
static void continue_in_new_row(struct store *store, int64_t id, const uint8_t *source_id)
{
	struct db *db = &store->db;
	DB_RUN(db,
	       "INSERT INTO sources (source_id, uid, connection, stored_batch, hello_ns,"
	       " heard_ns, arrival_ns, mark_ns, old_mark_ns, identity)"
	       " SELECT ?2, uid, connection, stored_batch, ?3, ?3, ?4, ?4, ?4, identity"
	       " FROM sources WHERE id = ?1",
	       DB_INT(id), DB_BLOB(source_id, SOURCE_ID_BYTES), DB_INT(store->now_ns),
	       DB_INT(store->clock.now_ns));
	int64_t successor = sqlite3_last_insert_rowid(db->handle);
	DB_RUN(db, "UPDATE devices SET source = ?2 WHERE source = ?1", DB_INT(id),
	       DB_INT(successor));
	DB_RUN(db, "UPDATE communicators SET source = ?2 WHERE source = ?1", DB_INT(id),
	       DB_INT(successor));
	DB_RUN(db, "UPDATE gaps SET source = ?2 WHERE source = ?1 AND to_ns IS NULL", DB_INT(id),
	       DB_INT(successor));
	DB_RUN(db, "UPDATE spans SET source = ?2 WHERE source = ?1 AND to_ns IS NULL", DB_INT(id),
	       DB_INT(successor));
}

struct cleared_source {
	int64_t id;
	bool continues;
	uint8_t source_id[SOURCE_ID_BYTES];
};

static void hide_source(struct store *store, const struct cleared_source *source)
{
	DB_RUN(&store->db, "UPDATE sources SET source_id = NULL WHERE id = ?", DB_INT(source->id));
	outbox_note_cleared(store, source->id);
	if (source->continues)
		continue_in_new_row(store, source->id, source->source_id);
}

int store_clear(struct store *store, source_chooser *chosen, const void *context,
		Kprof__Cleared *cleared)
{
	assert(store_in_transaction(store));
	struct db *db = &store->db;
	struct cleared_source *chosen_sources = NULL;
	size_t capacity = 0;
	size_t count = 0;
	cleared->records = 0;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT id, identity, records, connection NOT NULL, source_id, uid"
			 " FROM sources WHERE length(source_id) = ?",
			 DB_INT(SOURCE_ID_BYTES));
	while (db_row(db, query)) {
		bool damaged;
		Kprof__Source *source =
			rows_identity(db, query, 1, (uint32_t)db_unsigned(query, 5), &damaged);
		struct cursor source_id = db_blob(db, query, 4);
		if (source && source_id.data && chosen(source, context) &&
		    db_check(db, ARRAY_RESERVE(chosen_sources, capacity, count + 1)) == 0) {
			chosen_sources[count].id = sqlite3_column_int64(query, 0);
			chosen_sources[count].continues =
				sqlite3_column_int(query, 3) && !source->imported;
			memcpy(chosen_sources[count++].source_id, source_id.data, SOURCE_ID_BYTES);
			cleared->records += db_unsigned(query, 2);
		}
		kprof__source__free_unpacked(source, NULL);
	}
	for (size_t i = 0; i < count; i++)
		hide_source(store, &chosen_sources[i]);
	cleared->sources = count;
	free(chosen_sources);
	return store_checked(store);
}

int store_forget_losses(struct store *store)
{
	assert(store_in_transaction(store));
	DB_RUN(&store->db, "UPDATE recoveries SET loss = ?", DB_INT(STORED_LOSS_NONE));
	return store_checked(store);
}
