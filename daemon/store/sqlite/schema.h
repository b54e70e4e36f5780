/* The tables. They are private to this folder. */
#pragma once

#include "daemon/store/sqlite/db.h"

#define SCHEMA_APPLICATION_ID 0x6b707266 /* "kprf" */
#define SCHEMA_VERSION 1
#define SCHEMA_PAGE_BYTES 4096

/* Makes the tables if the file is empty. */
int schema_create(struct db *db);

/* Brings a file from one version to the next, inside a transaction. Errors stick in `db`. */
typedef void migration(struct db *db);

/* Entry N leads from version N + 1 to N + 2. Ends with NULL. */
extern migration *const schema_migrations[SCHEMA_VERSION];

/*
 * Runs those that the file lacks. Each commits together with its version number, so a failure or a
 * kill leaves the file whole, in the version before that one.
 */
int schema_migrate(struct db *db, migration *const *migrations);
