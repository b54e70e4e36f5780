/* A snapshot on a connection of the writer, or of another program that has loaded the extension. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/schema.h"

static void begin(struct snapshot *snapshot)
{
	struct db *db = &snapshot->db;
	struct store_file file = {.path = (char *)sqlite3_db_filename(db->handle, "main")};
	if (DB_VALUE(db, "PRAGMA main.application_id") != SCHEMA_APPLICATION_ID)
		failure_set(&db->failure, -EPROTO,
			    "the main database is not kprof's: open kprof.db itself,"
			    " and attach others to it");
	file_check_version(&file, DB_VALUE(db, "PRAGMA main.user_version"), &db->failure);

	/* Left at its row, this keeps the read transaction open. */
	sqlite3_stmt *query = DB_QUERY(db, "SELECT folded_block, longest_block_ns FROM main.meta");
	if (db_row(db, query)) {
		snapshot->facts.folded_block = sqlite3_column_int64(query, 0);
		snapshot->longest_block_ns = db_unsigned(query, 1);
	}
	/* A daemon may have migrated the file before that transaction began. */
	snapshot->version = DB_VALUE(db, "PRAGMA main.user_version");
	file_check_version(&file, snapshot->version, &db->failure);
	snapshot_read_classes(snapshot);

	/* The store's queries do not name their schema, and a temporary table would come first. */
	query = DB_QUERY(db, "SELECT t.name FROM temp.sqlite_master AS t, main.sqlite_master AS m"
			     " WHERE t.name = m.name COLLATE NOCASE AND m.type = 'table'"
			     " AND t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite%'");
	if (db_row(db, query))
		failure_set(&db->failure, -EPROTO,
			    "the temporary table %s hides one of the store's own: rename it",
			    db_text(db, query, 0));
}

int snapshot_borrow(struct sqlite3 *connection, struct snapshot **out, struct failure *failure)
{
	*out = snapshot_new(NULL, NULL, NULL);
	if (!*out)
		return failure_from_code(failure, -ENOMEM);
	(*out)->db.handle = connection;
	(*out)->begun = true;
	begin(*out);
	return snapshot_explain(*out, 0, failure);
}

int snapshot_explain(const struct snapshot *snapshot, int rc, struct failure *failure)
{
	const struct failure *own = &snapshot->db.failure;
	return own->code ? failure_set(failure, own->code, "%s", own->message) : rc;
}

void snapshot_give_back(struct snapshot *snapshot)
{
	if (snapshot)
		snapshot->db.handle = NULL;
	snapshot_free(snapshot);
}
