/* Keeps rows in memory, each with the statement that writes it again. */
#include "daemon/store/recovery/running.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "proto/util/array.h"

/* Every row starts with its source's source_id and uid. The two present times come after it. */
#define ROW_VALUES 5
#define OF_CONNECTED " WHERE NOT finished AND connection NOT NULL AND source_id NOT NULL"
#define OF_SAME_SOURCE " FROM sources AS s WHERE source_id = ?1 AND uid = ?2"

static const struct part {
	const char *read;
	const char *write;
} parts[] = {
	/* The next batch does not follow stored_batch, so the source gets a gap that says why. */
	{"SELECT source_id, uid, connection, identity, 0 FROM sources" OF_CONNECTED,
	 "INSERT INTO sources (source_id, uid, connection, identity, hello_ns, arrival_ns, mark_ns,"
	 " old_mark_ns, heard_ns) VALUES (?1, ?2, ?3, ?4, ?6, ?7, ?7, ?7, ?6)"
	 " ON CONFLICT (source_id, uid)"
	 " DO UPDATE SET connection = ?3, version = version + 1 WHERE NOT finished"},
	/* An import is known by its records too, so that no other file stores them again. */
	{"SELECT source_id, uid, content_id, content_rank, 0 FROM sources" OF_CONNECTED
	 " AND content_id NOT NULL",
	 "UPDATE sources SET content_id = ?3, content_rank = ?4 WHERE source_id = ?1 AND uid = ?2"},
	{"SELECT source_id, uid, ordinal, facts, 0"
	 " FROM sources CROSS JOIN devices ON source = id" OF_CONNECTED,
	 "INSERT OR REPLACE INTO devices (source, ordinal, facts) SELECT id, ?3, ?4" OF_SAME_SOURCE},
	/* A backup may have a gap that has ended since. */
	{"SELECT source_id, uid, 0, 0, 0 FROM sources" OF_CONNECTED,
	 "DELETE FROM gaps WHERE to_ns IS NULL AND source = (SELECT id" OF_SAME_SOURCE ")"},
	{"SELECT source_id, uid, from_ns, state, reason"
	 " FROM sources CROSS JOIN gaps ON source = id" OF_CONNECTED " AND to_ns IS NULL",
	 "INSERT INTO gaps (source, from_ns, state, reason) SELECT id, ?3, ?4, ?5" OF_SAME_SOURCE},
	{"SELECT source_id, uid, number, from_ns, 0"
	 " FROM sources CROSS JOIN spans ON source = id" OF_CONNECTED " AND to_ns IS NULL",
	 "INSERT OR IGNORE INTO spans (source, number, from_ns) SELECT id, ?3, ?4" OF_SAME_SOURCE},
};

struct running_row {
	const struct part *part;
	sqlite3_value *values[ROW_VALUES];
	struct running_row *prev, *next;
};

static void row_free(struct running_row *row)
{
	for (int i = 0; i < ROW_VALUES; i++)
		sqlite3_value_free(row->values[i]);
	free(row);
}

static int remember_row(struct running *running, const struct part *part, sqlite3_stmt *query)
{
	struct running_row *row = calloc(1, sizeof(*row));
	if (!row)
		return -ENOMEM;
	row->part = part;
	for (int i = 0; i < ROW_VALUES; i++) {
		row->values[i] = sqlite3_value_dup(sqlite3_column_value(query, i));
		if (!row->values[i]) {
			row_free(row);
			return -ENOMEM;
		}
	}
	DL_APPEND(running->rows, row);
	return 0;
}

void running_remember(struct running *running, struct db *db)
{
	for (const struct part *part = parts; part < parts + ARRAY_LENGTH(parts); part++) {
		db_rollback(db);
		sqlite3_stmt *query = DB_QUERY(db, part->read);
		while (db_row(db, query))
			db_check(db, remember_row(running, part, query));
	}
	db_rollback(db);
}

static struct db_argument argument_of(sqlite3_value *value)
{
	switch (sqlite3_value_type(value)) {
	case SQLITE_TEXT:
		return (struct db_argument)DB_TEXT(sqlite3_value_text(value));
	case SQLITE_BLOB: {
		const void *data = sqlite3_value_blob(value);
		return (struct db_argument)DB_BLOB(data ? data : "",
						   (size_t)sqlite3_value_bytes(value));
	}
	default:
		return (struct db_argument)DB_OPTIONAL(sqlite3_value_type(value) != SQLITE_NULL,
						       sqlite3_value_int64(value));
	}
}

void running_restore(const struct running *running, struct db *db, uint64_t now_ns,
		     uint64_t arrival_ns)
{
	for (const struct running_row *row = running->rows; row; row = row->next) {
		struct db_argument arguments[ROW_VALUES + 3] = {[ROW_VALUES + 1] = DB_INT(now_ns),
								DB_INT(arrival_ns)};
		for (int i = 0; i < ROW_VALUES; i++)
			arguments[i + 1] = argument_of(row->values[i]);
		db_run(db, db_query(db, row->part->write, arguments));
	}
}

void running_release(struct running *running)
{
	struct running_row *row, *next;
	DL_FOREACH_SAFE (running->rows, row, next)
		row_free(row);
	running->rows = NULL;
}
