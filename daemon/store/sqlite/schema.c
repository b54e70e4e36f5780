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

int schema_create_version(struct db *db, int64_t version)
{
	const char *end = after_section(db, schema_script, version);
	if (!end)
		return db->failure.code;
	/* Not yet in WAL mode, so the id is in the file's own header from the first moment. */
	return db_script(db,
			 "PRAGMA page_size = %d; BEGIN; PRAGMA auto_vacuum = INCREMENTAL;"
			 " PRAGMA application_id = %d; %.*s COMMIT",
			 SCHEMA_PAGE_BYTES, SCHEMA_APPLICATION_ID, (int)(end - schema_script),
			 schema_script);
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
