/* Runs schema.sql, all of it for a new file and its last sections for an older one. */
#include "daemon/store/sqlite/schema.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char schema_script[] = {
#include "store_schema.inc"
};

/* Returns what follows the version's section, or NULL after a failure. */
static const char *after_section(struct db *db, const char *script, int64_t version)
{
	char last_statement[48];
	int length = snprintf(last_statement, sizeof(last_statement), "PRAGMA user_version = %ld;",
			      version);
	const char *found = strstr(script, last_statement);
	if (found)
		return found + length;
	failure_set(&db->failure, -EUCLEAN, "it has format %ld, which no kprof writes", version);
	return NULL;
}

/* Moves the first statement that begins so to the end of `out`. Returns whether there was one. */
static bool move_statement(char *script, const char *start, char *out)
{
	char *statement = strstr(script, start);
	if (!statement)
		return false;
	size_t length = strcspn(statement, ";") + 1;
	strncat(out, statement, length);
	memset(statement, ' ', length);
	return true;
}

/*
 * Each ALTER has SQLite read the whole schema again, which would take half the time of making a
 * file. So the tables that gain columns are made and altered before all else. `meta` stays first.
 */
static void move_altered_tables(char *script, char *out)
{
	char table[48], start[64];
	for (const char *alter; (alter = strstr(script, "ALTER TABLE ")) &&
				sscanf(alter, "ALTER TABLE %47s", table) == 1;) {
		snprintf(start, sizeof(start), "CREATE TABLE %s (", table);
		move_statement(script, start, out);
		snprintf(start, sizeof(start), "ALTER TABLE %s ", table);
		while (move_statement(script, start, out))
			continue;
	}
}

int schema_create_version(struct db *db, int64_t version)
{
	const char *end = after_section(db, schema_script, version);
	if (!end)
		return db->failure.code;
	char first[sizeof(schema_script)] = "";
	char rest[sizeof(schema_script)] = "";
	memcpy(rest, schema_script, (size_t)(end - schema_script));
	move_altered_tables(rest, first);
	/* Not yet in WAL mode, so the id is in the file's own header from the first moment. */
	return db_script(db,
			 "PRAGMA page_size = %d; BEGIN; PRAGMA auto_vacuum = INCREMENTAL;"
			 " PRAGMA application_id = %d; %s %s COMMIT",
			 SCHEMA_PAGE_BYTES, SCHEMA_APPLICATION_ID, first, rest);
}

int schema_create(struct db *db)
{
	if (DB_VALUE(db, "PRAGMA application_id") == SCHEMA_APPLICATION_ID)
		return 0;
	return schema_create_version(db, SCHEMA_VERSION);
}

int schema_migrate(struct db *db, const char *script)
{
	const char *rest = after_section(db, script, DB_VALUE(db, "PRAGMA user_version"));
	return rest ? db_script(db, "BEGIN IMMEDIATE; %s COMMIT", rest) : db->failure.code;
}
