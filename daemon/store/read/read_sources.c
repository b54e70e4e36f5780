/* Reads sources, and their devices, spans and gaps, from a snapshot. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

static void read_devices(struct snapshot *snapshot, struct stored_source *source)
{
	struct db *db = snapshot_db(snapshot);
	size_t capacity = 0;
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT facts FROM devices WHERE source = ? ORDER BY ordinal",
			 DB_INT(source->id));
	while (db_row(db, query)) {
		if (db_check(db, ARRAY_RESERVE(source->devices, capacity,
					       source->device_count + 1)) < 0)
			continue;
		Kprof__Device *device = rows_unpack(db, query, 0, &kprof__device__descriptor);
		if (device)
			source->devices[source->device_count++] = device;
		else
			source->damaged = true;
	}
}

#define SELECT_SOURCE(heard)                                                             \
	"SELECT identity, connection NOT NULL, finished, hello_ns, " heard ", records,"  \
	" first_ns, end_ns, old_mark_ns, old_mark_records, arrival_ns, uid FROM sources" \
	" WHERE id = ? AND source_id NOT NULL"

int snapshot_source(struct snapshot *snapshot, int64_t id, struct stored_source *source)
{
	struct db *db = snapshot_db(snapshot);
	*source = (struct stored_source){.id = id};
	if (!snapshot_has_in_focus(snapshot, id))
		return snapshot_result(snapshot, -ENOENT);
	sqlite3_stmt *query =
		DB_QUERY(db,
			 snapshot_sql(snapshot, 2, SELECT_SOURCE("coalesce(heard_ns, arrival_ns)"),
				      SELECT_SOURCE("arrival_ns")),
			 DB_INT(id));
	if (!db_row(db, query))
		return snapshot_result(snapshot, -ENOENT);
	source->identity =
		rows_identity(db, query, 0, (uint32_t)db_unsigned(query, 11), &source->damaged);
	source->connected = snapshot->has_writer && sqlite3_column_int(query, 1);
	source->finished = sqlite3_column_int(query, 2);
	source->hello_ns = db_unsigned(query, 3);
	source->arrival_ns = db_unsigned(query, 4);
	source->records = db_unsigned(query, 5);
	source->first_ns = db_unsigned(query, 6);
	source->end_ns = db_unsigned(query, 7);
	source->mark_ns = db_unsigned(query, 8);
	source->mark_records = db_unsigned(query, 9);
	source->clock_arrival_ns = db_unsigned(query, 10);
	sqlite3_reset(query);
	read_devices(snapshot, source);
	return db->failure.code;
}

void stored_source_release(struct stored_source *source)
{
	kprof__source__free_unpacked(source->identity, NULL);
	for (size_t i = 0; i < source->device_count; i++)
		kprof__device__free_unpacked(source->devices[i], NULL);
	free(source->devices);
	*source = (struct stored_source){.id = source->id};
}

uint64_t stored_source_horizon_ns(const struct stored_source *source)
{
	/* A trace may come from a machine whose clock is in another zone. */
	bool imported = source->identity && source->identity->imported;
	return source->arrival_ns + (imported ? DAY_NS : AHEAD_SLACK_NS);
}

struct window stored_source_life(const struct stored_source *source)
{
	bool earlier = source->records && source->first_ns < source->hello_ns;
	uint64_t until_ns =
		source->end_ns > source->arrival_ns ? source->end_ns : source->arrival_ns;
	if (until_ns > stored_source_horizon_ns(source))
		until_ns = stored_source_horizon_ns(source);
	return (struct window){earlier ? source->first_ns : source->hello_ns,
			       source->connected ? INT64_MAX : until_ns + 1};
}

Kprof__Device stored_source_device(const struct stored_source *source, uint32_t ordinal)
{
	for (size_t i = 0; i < source->device_count; i++)
		if (source->devices[i]->ordinal == ordinal)
			return *source->devices[i];
	Kprof__Device facts = KPROF__DEVICE__INIT;
	facts.has_index = true;
	facts.ordinal = facts.index = ordinal;
	return facts;
}

int snapshot_each_source(struct snapshot *snapshot, int (*visit)(void *context, int64_t id),
			 void *context)
{
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), "SELECT id FROM sources ORDER BY id");
	return snapshot_visit_ids(snapshot, query, visit, context);
}

int snapshot_each_unfinished_source(struct snapshot *snapshot, uint64_t since_ns,
				    int (*visit)(void *context, int64_t id), void *context)
{
	const char *sql = snapshot_sql(
		snapshot, 3,
		SELECT_SOURCES_BY_END "finished = 0 AND " SOURCE_END " BETWEEN ?1 AND ?2",
		"SELECT id FROM sources INDEXED BY unfinished_sources WHERE NOT finished"
		" AND (connection IS NULL OR ?2 = 0x7fffffffffffffff)");
	/* With no writer, a source that the file calls connected has ended too. */
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql, DB_INT(since_ns),
				       DB_INT(INT64_MAX - snapshot->has_writer));
	return snapshot_visit_ids(snapshot, query, visit, context);
}

int snapshot_span(struct snapshot *snapshot, int64_t source, uint32_t number, struct window *window)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		"SELECT from_ns, coalesce(to_ns, ?3) FROM spans WHERE source = ?1 AND number = ?2",
		DB_INT(source), DB_INT(number), DB_INT(WINDOW_ALL.until_ns));
	int rc = -ENOENT;
	while (db_row(snapshot_db(snapshot), query)) {
		*window = (struct window){db_unsigned(query, 0), db_unsigned(query, 1)};
		rc = 0;
	}
	return snapshot_result(snapshot, rc);
}

struct window gap_window(const struct gap *gap, struct window life)
{
	uint64_t until_ns = gap->to_ns ? gap->to_ns : life.until_ns;
	return (struct window){gap->from_ns, until_ns > gap->from_ns ? until_ns : gap->from_ns + 1};
}

#define SELECT_GAPS "SELECT source, state, reason, from_ns, to_ns FROM gaps "

static int visit_gaps(struct snapshot *snapshot, sqlite3_stmt *query, gap_visitor *visit,
		      void *context)
{
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct gap gap = {sqlite3_column_int64(query, 0), sqlite3_column_int(query, 1),
				  db_text(snapshot_db(snapshot), query, 2), db_unsigned(query, 3),
				  db_unsigned(query, 4)};
		if (!rows_text_is_sound(gap.reason))
			gap.reason = "its reason is damaged";
		if (gap.state < KPROF__TRACING_STATE__STATE_TRACING ||
		    gap.state > KPROF__TRACING_STATE__STATE_PARTIAL)
			gap.state = KPROF__TRACING_STATE__STATE_PARTIAL;
		rc = visit(context, &gap);
	}
	return snapshot_result(snapshot, rc);
}

#define GAPS_IN_WINDOW "WHERE from_ns < ?2 AND coalesce(to_ns, ?2) > ?1"
/* A gap with no end lasts as long as its source. */
#define GAPS_THAT_END_LATE                                                                     \
	" AND rowid IN (SELECT rowid FROM gaps WHERE coalesce(to_ns, from_ns) >= ?1 UNION ALL" \
	" SELECT rowid FROM gaps WHERE to_ns IS NULL AND source IN (" SELECT_RECENT "))"

int snapshot_each_gap(struct snapshot *snapshot, struct window window, gap_visitor *visit,
		      void *context)
{
	const char *sql = SELECT_GAPS GAPS_IN_WINDOW " ORDER BY rowid DESC";
	if (window.from_ns)
		sql = snapshot_sql(
			snapshot, 3,
			SELECT_GAPS GAPS_IN_WINDOW GAPS_THAT_END_LATE " ORDER BY rowid DESC", sql);
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql, DB_INT(window.from_ns),
				       DB_INT(window.until_ns));
	return visit_gaps(snapshot, query, visit, context);
}

int snapshot_each_gap_of(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			 void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), SELECT_GAPS "WHERE source = ? ORDER BY rowid DESC",
			 DB_INT(source));
	return visit_gaps(snapshot, query, visit, context);
}

int snapshot_last_state(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), SELECT_GAPS "WHERE source = ? AND to_ns IS NULL",
			 DB_INT(source));
	return visit_gaps(snapshot, query, visit, context);
}
