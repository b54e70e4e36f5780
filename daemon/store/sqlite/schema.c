/* Runs schema.sql, all of it for a new file and its last sections for an older one. */
#include "daemon/store/sqlite/schema.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char schema_script[] = {
#include "store_schema.inc"
};

int schema_create(struct db *db)
{
	if (DB_VALUE(db, "PRAGMA application_id") == SCHEMA_APPLICATION_ID)
		return 0;
	/* Not yet in WAL mode, so the id is in the file's own header from the first moment. */
	return db_script(db,
			 "PRAGMA page_size = %d; BEGIN; PRAGMA auto_vacuum = INCREMENTAL;"
			 " PRAGMA application_id = %d; %s COMMIT",
			 SCHEMA_PAGE_BYTES, SCHEMA_APPLICATION_ID, schema_script);
}

int schema_migrate(struct db *db, const char *script)
{
	int64_t version = DB_VALUE(db, "PRAGMA user_version");
	char last_statement[48];
	int length = snprintf(last_statement, sizeof(last_statement), "PRAGMA user_version = %ld;",
			      version);
	const char *found = strstr(script, last_statement);
	if (found)
		return db_script(db, "BEGIN IMMEDIATE; %s COMMIT", found + length);
	failure_set(&db->failure, -EUCLEAN, "it has format %ld, which no kprof writes", version);
	return db->failure.code;
}
