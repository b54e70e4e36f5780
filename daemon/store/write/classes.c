/* Keeps the class patterns in the file, and notes which ones earlier busy rollups were made with.
 */
#include <stdio.h>
#include <string.h>

#include "daemon/store/write/internal.h"

void store_set_classes(struct store *store, const char *patterns)
{
	if (strcmp(store->class_patterns, patterns) != 0)
		fold_forget(store->fold);
	snprintf(store->class_patterns, sizeof(store->class_patterns), "%s", patterns);
	store->writes_classes = true;
}

void classes_begin(struct store *store)
{
	struct db *db = &store->db;
	if (store->writes_classes) {
		DB_RUN(db,
		       "INSERT INTO earlier_classes"
		       " SELECT class_patterns, (SELECT max(id) FROM sources), ?2 FROM meta"
		       " WHERE class_patterns <> ?1 AND EXISTS (SELECT 1 FROM sources)",
		       DB_TEXT(store->class_patterns), DB_INT(store->now_ns));
		DB_RUN(db, "UPDATE meta SET class_patterns = ?1 WHERE class_patterns <> ?1",
		       DB_TEXT(store->class_patterns));
		return;
	}
	/* Another private daemon may have changed them. */
	sqlite3_stmt *query = DB_QUERY(db, "SELECT class_patterns FROM meta");
	while (db_row(db, query))
		snprintf(store->class_patterns, sizeof(store->class_patterns), "%s",
			 db_text(db, query, 0) ?: "");
}
