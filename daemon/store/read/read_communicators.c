/* Reads the latest counts of each of a source's communicators from a snapshot. */
#include "daemon/store/read/read_communicators.h"

#include <stdlib.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/array.h"

int snapshot_communicators(struct snapshot *snapshot, int64_t source, size_t *count,
			   Kprof__Communicator ***items)
{
	struct db *db = snapshot_db(snapshot);
	const char *sql = snapshot_sql(
		snapshot, 2, "SELECT data FROM communicators WHERE source = ? ORDER BY id",
		SQL_NO_ROWS);
	sqlite3_stmt *query = DB_QUERY(db, sql, DB_INT(source));
	size_t capacity = 0;
	*count = 0;
	*items = NULL;
	while (db_row(db, query)) {
		if (db_check(db, ARRAY_RESERVE(*items, capacity, *count + 1)) < 0)
			continue;
		(*items)[*count] = rows_unpack(db, query, 0, &kprof__communicator__descriptor);
		*count += (*items)[*count] != NULL;
	}
	return db->failure.code;
}

void communicators_free(Kprof__Communicator **items, size_t count)
{
	for (size_t i = 0; i < count; i++)
		kprof__communicator__free_unpacked(items[i], NULL);
	free(items);
}

int snapshot_each_ended_partner(struct snapshot *snapshot, int (*visit)(void *context, int64_t id),
				void *context)
{
	const char *sql = snapshot_sql(
		snapshot, 2,
		"WITH connected AS (SELECT id FROM sources INDEXED BY unfinished_sources"
		" WHERE NOT finished AND source_id NOT NULL AND connection NOT NULL)"
		" SELECT DISTINCT source FROM communicators WHERE source NOT IN connected"
		" AND id IN (SELECT id FROM communicators WHERE source IN connected)",
		SQL_NO_ROWS);
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql);
	int rc = 0;
	while (snapshot_row(snapshot, query, rc))
		rc = visit(context, sqlite3_column_int64(query, 0));
	return snapshot_result(snapshot, rc);
}
