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
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot),
			 "WITH connected AS (" SELECT_CONNECTED " AND source_id NOT NULL)"
			 " SELECT DISTINCT source FROM communicators INDEXED BY communicators_by_id"
			 " WHERE source NOT IN connected"
			 " AND id IN (SELECT id FROM communicators WHERE source IN connected)");
	return snapshot_visit_ids(snapshot, query, visit, context);
}

/* A row of `used` is a communicator or a source. Each leads to those of the other kind. */
#define SELECT_RECENT_AND_PARTNERS                                                          \
	"WITH RECURSIVE recent AS (" SELECT_RECENT "),"                                     \
	" used (source, id) AS (SELECT NULL, id FROM communicators WHERE source IN recent"  \
	"  UNION SELECT c.source, NULL FROM used CROSS JOIN communicators AS c USING (id)"  \
	"  UNION SELECT NULL, c.id FROM used CROSS JOIN communicators AS c USING (source))" \
	" SELECT id FROM recent UNION SELECT source FROM used WHERE source NOT NULL ORDER BY 1"

int snapshot_each_source_since(struct snapshot *snapshot, uint64_t since_ns,
			       int (*visit)(void *context, int64_t id), void *context)
{
	if (since_ns == 0 || snapshot->version < 3)
		return snapshot_each_source(snapshot, visit, context);
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), SELECT_RECENT_AND_PARTNERS, DB_INT(since_ns));
	return snapshot_visit_ids(snapshot, query, visit, context);
}
