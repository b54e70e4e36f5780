/* Counts the sources by state. Triggers keep the totals, so only connected sources are read. */
#include "daemon/store/read/source_counts.h"

#include "daemon/store/read/reading.h"

int snapshot_count_sources(struct snapshot *snapshot, struct source_counts *counts,
			   int (*visit_connected)(void *context, int64_t id), void *context)
{
	struct db *db = snapshot_db(snapshot);
	*counts = (struct source_counts){
		.finished = (uint64_t)DB_VALUE(db, "SELECT finished FROM source_counts"),
		.incomplete = (uint64_t)DB_VALUE(db, "SELECT unfinished FROM source_counts")};
	sqlite3_stmt *query = DB_QUERY(db, SELECT_CONNECTED " AND source_id NOT NULL ORDER BY id");
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		counts->incomplete--;
		rc = visit_connected(context, sqlite3_column_int64(query, 0));
	}
	return snapshot_result(snapshot, rc);
}
