/* Creates the store's tables and migrates older files. schema.sql explains both. */
#pragma once

#include "daemon/store/sqlite/db.h"

#define SCHEMA_APPLICATION_ID 0x6b707266 /* "kprf" */
/* The version that this build writes. It reads every version from 1 up to this one. */
#define SCHEMA_VERSION 3
#define SCHEMA_PAGE_BYTES 4096

/* The statements of schema.sql, without its comments. */
extern const char schema_script[];

/* Creates the tables of SCHEMA_VERSION if the file is empty. Returns the sticky error. */
int schema_create(struct db *db);
/* Creates in an empty file the tables of a version from 1 on. Returns the sticky error. */
int schema_create_version(struct db *db, int64_t version);

/*
 * Runs the sections of `script` that follow the file's version, which the script must have. They
 * are one transaction, so a failure or a kill leaves the file as it was. The caller must be the
 * file's only writer. Returns the sticky error.
 */
int schema_migrate(struct db *db, const char *script);
