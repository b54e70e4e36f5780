/*
 * Reads each table in the sequence of its first key, which is an integer in all of them. SQLite
 * ends a scan at the first damaged page, so the scan starts again further on, in growing strides,
 * and then goes backwards over what the last stride skipped:
 *
 *     rows      1 2 3 4 # # # # # 10 11 12 13 14
 *     forward   ------->x  x  x       |--------->
 *     backward                 x<-----|
 *
 * Indexes are never read, so damage to them costs nothing.
 */
#include "daemon/store/recovery/salvage.h"

#include <errno.h>
#include <string.h>

#include "daemon/store/sqlite/schema.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* No table that is needed has a key above this. */
#define MAX_KEY (INT64_C(1) << 48)
/* A stride grows by this fraction of itself. */
#define STRIDE_DIVISOR 64
/* If the last ids are not known, new ones start this far above the highest that was found. */
#define SKIPPED_IDS (1 << 20)
#define NOTE_INTERVAL_NS (2 * SECOND_NS)

struct table_copy {
	struct salvage *salvage;
	/* Both select the key and then the columns, where the key is between ?1 and ?2. */
	sqlite3_stmt *forward;
	sqlite3_stmt *backward;
	sqlite3_stmt *insert;
	bool has_rowid;
	bool lost;
};

/* Returns whether a read has failed, and lets the next one start. */
static bool take_failure(struct salvage *salvage)
{
	struct failure *failure = &salvage->from->failure;
	int code = failure->code;
	if (code == -ENOMEM || code == -EBUSY)
		failure_set(&salvage->to->failure, code, "%s", failure->message);
	if (code)
		failure->code = 0;
	return code;
}

static void insert_row(struct table_copy *copy, sqlite3_stmt *row)
{
	struct salvage *salvage = copy->salvage;
	int first = copy->has_rowid ? 0 : 1;
	for (int column = first; column < sqlite3_column_count(row); column++)
		if (sqlite3_bind_value(copy->insert, column - first + 1,
				       sqlite3_column_value(row, column)) == SQLITE_NOMEM)
			db_check(salvage->to, -ENOMEM);
	if (salvage->to->failure.code)
		return;
	db_run(salvage->to, copy->insert);
	int result = sqlite3_errcode(salvage->to->handle) & 0xff;
	/* A row that is partly zeroed may read as one that the table cannot hold. */
	if (result == SQLITE_CONSTRAINT || result == SQLITE_MISMATCH) {
		salvage->to->failure.code = 0;
		copy->lost = true;
	}
	if (clock_steady_ns() - salvage->noted_ns > NOTE_INTERVAL_NS) {
		salvage->noted_ns = clock_steady_ns();
		salvage->still_working();
	}
}

/* Copies rows until the range ends or is damaged, and returns which. *last is the last key. */
static bool copy_range(struct table_copy *copy, sqlite3_stmt *query, int64_t from, int64_t until,
		       int64_t *last)
{
	struct salvage *salvage = copy->salvage;
	sqlite3_bind_int64(query, 1, from);
	sqlite3_bind_int64(query, 2, until);
	while (!salvage->to->failure.code && db_row(salvage->from, query)) {
		*last = sqlite3_column_int64(query, 0);
		insert_row(copy, query);
	}
	sqlite3_reset(query);
	return !take_failure(salvage);
}

static void copy_rows(struct table_copy *copy, int64_t first_key)
{
	int64_t from = first_key;
	/* Every row below this key has been copied, or is lost. */
	int64_t done = first_key;
	for (int64_t stride = 1; from < MAX_KEY && !copy->salvage->to->failure.code;) {
		int64_t last = -1;
		bool ended = copy_range(copy, copy->forward, from, INT64_MAX, &last);
		int64_t unused;
		if (from > done && (ended || last >= 0))
			copy_range(copy, copy->backward, done, from - 1, &unused);
		if (ended)
			return;
		copy->lost = true;
		if (last >= from && last < MAX_KEY) {
			done = from = last;
			stride = 1;
		}
		from += stride;
		stride += 1 + stride / STRIDE_DIVISOR;
	}
}

/* Frees `sql`. Returns NULL after a failure. */
static sqlite3_stmt *prepare(struct table_copy *copy, struct db *db, char *sql)
{
	sqlite3_stmt *statement = NULL;
	if (!sql || sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL) == SQLITE_NOMEM)
		db_check(copy->salvage->to, -ENOMEM);
	sqlite3_free(sql);
	return statement;
}

static sqlite3_stmt *prepare_scan(struct table_copy *copy, const char *table, const char *key,
				  const char *direction)
{
	return prepare(copy, copy->salvage->from,
		       sqlite3_mprintf("SELECT %s, * FROM \"%w\" NOT INDEXED"
				       " WHERE %s BETWEEN ?1 AND ?2 ORDER BY 1 %s",
				       key, table, key, direction));
}

/* The columns are named, since the rowid is one of them. */
static sqlite3_stmt *prepare_insert(struct table_copy *copy, const char *table)
{
	int count = sqlite3_column_count(copy->forward);
	sqlite3_str *sql = sqlite3_str_new(NULL);
	sqlite3_str_appendf(sql, "INSERT OR REPLACE INTO \"%w\" (%s", table,
			    copy->has_rowid ? "rowid, " : "");
	for (int column = 1; column < count; column++)
		sqlite3_str_appendf(sql, "\"%w\"%s", sqlite3_column_name(copy->forward, column),
				    column + 1 < count ? ", " : ") VALUES (?");
	for (int column = copy->has_rowid ? 1 : 2; column < count; column++)
		sqlite3_str_appendall(sql, ", ?");
	sqlite3_str_appendall(sql, ")");
	return prepare(copy, copy->salvage->to, sqlite3_str_finish(sql));
}

static int64_t first_wanted_key(const struct salvage *salvage, const char *table)
{
	if (strcmp(table, "summaries") == 0 || strcmp(table, "stale_spans") == 0)
		return MAX_KEY;
	bool blocks = strcmp(table, "blocks") == 0;
	if (salvage->extent == SALVAGE_STATISTICS && blocks)
		return DB_VALUE(salvage->to, "SELECT folded_block + 1 FROM meta");
	if (salvage->extent == SALVAGE_SOURCES &&
	    (blocks || strcmp(table, "periods") == 0 || strcmp(table, "rollups") == 0 ||
	     strcmp(table, "busy") == 0))
		return MAX_KEY;
	return 0;
}

/* Returns whether rows were lost. `key` is NULL for a table with a rowid. */
static bool copy_table(struct salvage *salvage, const char *table, const char *key)
{
	struct table_copy copy = {.salvage = salvage, .has_rowid = !key};
	copy.forward = prepare_scan(&copy, table, key ? key : "rowid", "ASC");
	copy.backward = prepare_scan(&copy, table, key ? key : "rowid", "DESC");
	if (copy.forward && copy.backward)
		copy.insert = prepare_insert(&copy, table);
	if (copy.insert) {
		copy_rows(&copy, first_wanted_key(salvage, table));
	} else {
		/* A file of an older version lacks the newer tables. */
		copy.lost =
			DB_VALUE(salvage->from, "SELECT count(*) FROM sqlite_master WHERE name = ?",
				 DB_TEXT(table));
		copy.lost |= take_failure(salvage);
	}
	sqlite3_finalize(copy.forward);
	sqlite3_finalize(copy.backward);
	sqlite3_finalize(copy.insert);
	return copy.lost;
}

/* Blocks and the fleet may still refer to ids whose rows are gone, so none is used again. */
static void copy_last_ids(struct salvage *salvage)
{
	struct db *to = salvage->to;
	DB_RUN(to, "INSERT INTO sqlite_sequence SELECT name, 0 FROM sqlite_master"
		   " WHERE sql LIKE '%AUTOINCREMENT%'"
		   " AND name NOT IN (SELECT name FROM sqlite_sequence)");
	sqlite3_stmt *query = DB_QUERY(salvage->from, "SELECT name, seq FROM sqlite_sequence");
	while (db_row(salvage->from, query))
		DB_RUN(to, "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?",
		       DB_INT(sqlite3_column_int64(query, 1) % MAX_KEY),
		       DB_TEXT(db_text(salvage->from, query, 0)));
	if (take_failure(salvage))
		DB_RUN(to, "UPDATE sqlite_sequence SET seq = seq + ?", DB_INT(SKIPPED_IDS));
}

/* mend.c fills these tables again from the others. */
static bool is_derived(const char *table)
{
	static const char *const derived[] = {"store_id_copy", "long_blocks",   "user_bytes",
					      "user_searches", "source_counts", "host_blocks",
					      "summaries",     "stale_spans"};
	for (size_t i = 0; i < ARRAY_LENGTH(derived); i++)
		if (strcmp(table, derived[i]) == 0)
			return true;
	return false;
}

int salvage_copy(struct salvage *salvage)
{
	struct db *to = salvage->to;
	db_rollback(salvage->from);
	/* This makes SQLite read a file that is shorter than its header says. */
	sqlite3_db_config(salvage->from->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
	db_script(salvage->from, "PRAGMA cell_size_check = ON");
	take_failure(salvage);
	/* A migration also derives rows from the old ones, so it has to come after the copy. */
	int64_t version = DB_VALUE(salvage->from, "PRAGMA user_version");
	if (take_failure(salvage) || version < 1 || version > SCHEMA_VERSION)
		version = SCHEMA_VERSION;
	schema_create_version(to, version);
	if (DB_RUN(to, "BEGIN") < 0)
		return to->failure.code;
	sqlite3_db_config(to->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);

	sqlite3_stmt *tables = DB_QUERY(
		to, "SELECT name, (SELECT name FROM pragma_table_info(t.name)"
		    " WHERE pk = 1 AND t.sql LIKE '%WITHOUT ROWID') FROM sqlite_master AS t"
		    " WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid");
	while (db_row(to, tables)) {
		const char *table = db_text(to, tables, 0);
		if (!table || !copy_table(salvage, table, db_text(to, tables, 1)))
			continue;
		salvage->lost_any |= !is_derived(table);
		salvage->lost_sources |= strcmp(table, "sources") == 0;
		salvage->lost_names |= strcmp(table, "names") == 0;
		salvage->lost_meta |= strcmp(table, "meta") == 0;
	}
	copy_last_ids(salvage);
	if (!DB_VALUE(salvage->from, "SELECT count(*) FROM meta"))
		salvage->lost_any = salvage->lost_meta = true;
	take_failure(salvage);
	salvage->lost_any |= salvage->extent != SALVAGE_ALL;

	sqlite3_db_config(to->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 1, NULL);
	sqlite3_db_config(salvage->from->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 0, NULL);
	if (DB_RUN(to, "COMMIT") == 0 && version < SCHEMA_VERSION)
		schema_migrate(to, schema_script);
	return to->failure.code;
}
