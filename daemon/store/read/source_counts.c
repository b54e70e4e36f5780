/* Counts the sources by state, reading only the rows of unfinished ones. */
#include "daemon/store/read/source_counts.h"

#include "daemon/store/read/reading.h"

int snapshot_count_sources(struct snapshot *snapshot, struct source_counts *counts,
			   int (*visit_connected)(void *context, int64_t id), void *context)
{
	struct db *db = snapshot_db(snapshot);
	/* SQLite counts a whole table by its pages, without looking at the rows. */
	int64_t all = DB_VALUE(db, "SELECT count(*) FROM sources");
	int64_t cleared = DB_VALUE(db, "SELECT count(*) FROM sources WHERE source_id IS NULL");
	*counts = (struct source_counts){.finished = (uint64_t)(all - cleared)};
	sqlite3_stmt *query = DB_QUERY(
		db, "SELECT id, connection NOT NULL FROM sources INDEXED BY unfinished_sources"
		    " WHERE NOT finished AND source_id NOT NULL ORDER BY id");
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		counts->finished--;
		if (sqlite3_column_int(query, 1))
			rc = visit_connected(context, sqlite3_column_int64(query, 0));
		else
			counts->incomplete++;
	}
	return snapshot_result(snapshot, rc);
}
