/* Lists the sources that a question is about, and finds the time in which they have data. */
#include "daemon/store/read/focus.h"

#include <stdlib.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/compare.h"

static void widen(struct focus *focus, sqlite3_stmt *query, int column, uint64_t slack_ns)
{
	if (sqlite3_column_type(query, column) != SQLITE_NULL)
		focus->reach = window_hull(
			focus->reach, (struct window){db_unsigned(query, column),
						      db_unsigned(query, column + 1) + slack_ns});
}

/* Its hours hold its losses too. Its records may be in no hour if the file was damaged. */
static int add_source(struct snapshot *snapshot, struct focus *focus, int64_t id)
{
	struct db *db = snapshot_db(snapshot);
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT (SELECT min(start_ns) FROM periods WHERE source = ?1 AND hourly = 1),"
		" (SELECT max(start_ns) FROM periods WHERE source = ?1 AND hourly = 1),"
		" first_ns, end_ns FROM sources WHERE id = ?1",
		DB_INT(id));
	while (db_row(db, query)) {
		widen(focus, query, 0, HOUR_NS);
		widen(focus, query, 2, 1);
	}
	int rc = ARRAY_RESERVE(focus->sources, focus->capacity, focus->count + 1);
	if (rc == 0)
		focus->sources[focus->count++] = id;
	return rc;
}

static int add_new_block(void *context, const struct block_row *row)
{
	struct snapshot *snapshot = context;
	struct focus *focus = &snapshot->focus;
	if (snapshot_has_in_focus(snapshot, row->source))
		focus->reach =
			window_hull(focus->reach, (struct window){row->first_ns, row->last_ns + 1});
	return 0;
}

int snapshot_focus(struct snapshot *snapshot,
		   bool (*is_wanted)(const Kprof__Source *source, const void *context),
		   const void *context)
{
	struct db *db = snapshot_db(snapshot);
	struct focus *focus = &snapshot->focus;
	assert(!focus->is_set);
	*focus = (struct focus){.is_set = true, .reach = WINDOW_NONE};
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT id, identity, uid FROM sources NOT INDEXED WHERE source_id NOT NULL ORDER BY id");
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		bool damaged;
		Kprof__Source *identity =
			rows_identity(db, query, 1, (uint32_t)db_unsigned(query, 2), &damaged);
		if (identity && (damaged || is_wanted(identity, context)))
			rc = add_source(snapshot, focus, sqlite3_column_int64(query, 0));
		kprof__source__free_unpacked(identity, NULL);
	}
	return snapshot_result(snapshot, rc)
		       ?: snapshot_each_new_block(snapshot, WINDOW_ALL, add_new_block, snapshot);
}

bool snapshot_has_in_focus(const struct snapshot *snapshot, int64_t source)
{
	const struct focus *focus = &snapshot->focus;
	if (!focus->is_set)
		return true;
	return focus->count &&
	       bsearch(&source, focus->sources, focus->count, sizeof(source), compare_int64);
}

struct window snapshot_cut_to_focus(const struct snapshot *snapshot, struct window window)
{
	const struct focus *focus = &snapshot->focus;
	return focus->is_set ? window_overlap(window, focus->reach) : window;
}

sqlite3_stmt *snapshot_query_of_sources(struct snapshot *snapshot, struct window window,
					const char *sql_by_id, const char *sql_of_recent)
{
	const struct focus *focus = &snapshot->focus;
	int64_t first = 0;
	int64_t last = focus->is_set ? 0 : INT64_MAX;
	if (focus->count) {
		first = focus->sources[0];
		last = focus->sources[focus->count - 1];
	}
	bool by_end = !focus->is_set && window.from_ns && snapshot->version >= 3;
	return DB_QUERY(snapshot_db(snapshot), by_end ? sql_of_recent : sql_by_id,
			DB_INT(window.from_ns), DB_INT(window.until_ns), DB_INT(first),
			DB_INT(last));
}
