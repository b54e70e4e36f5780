/* Reads the class patterns that a store has now, and those that it had before. */
#include <stdio.h>

#include "daemon/store/read/reading.h"

void snapshot_read_classes(struct snapshot *snapshot)
{
	struct db *db = snapshot_db(snapshot);
	sqlite3_stmt *query = DB_QUERY(
		db, snapshot_sql(snapshot, 2, "SELECT class_patterns FROM main.meta", "SELECT ''"));
	while (db_row(db, query))
		snprintf(snapshot->class_patterns, sizeof(snapshot->class_patterns), "%s",
			 db_text(db, query, 0) ?: "");
}

int snapshot_each_earlier_classes(struct snapshot *snapshot,
				  int (*visit)(void *context,
					       const struct earlier_classes *classes),
				  void *context)
{
	struct db *db = snapshot_db(snapshot);
	const char *sql = snapshot_sql(
		snapshot, 2, "SELECT patterns, last_source, until_ns FROM earlier_classes",
		"SELECT NULL, 0x7fffffffffffffff, 0x7fffffffffffffff");
	sqlite3_stmt *query = DB_QUERY(db, sql);
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct earlier_classes classes = {db_text(db, query, 0),
						  sqlite3_column_int64(query, 1),
						  db_unsigned(query, 2)};
		rc = visit(context, &classes);
	}
	return snapshot_result(snapshot, rc);
}
