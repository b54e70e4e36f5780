/* Opens an input as a read-only SQLite database. The file itself is never changed. */
#pragma once

#include <sqlite3.h>

#include "tools/kprofctl/import/io/input.h"
#include "tools/kprofctl/import/io/scratch.h"

/* A zeroed input is closed. It must not be moved in memory once it is open. */
struct sqlite_input {
	sqlite3 *db;
	struct scratch content;
	sqlite3_vfs vfs;
	char vfs_name[32];
};

/*
 * Opens the database. Nothing may have been read from the input yet. The caller closes it, also
 * after a failure. Returns 0, or a negative errno with the cause in `failure`.
 */
int sqlite_input_open(struct sqlite_input *database, struct input *input, struct failure *failure);

/*
 * Returns whether the table has that column, or for a NULL column whether the table exists. Views
 * do not count.
 */
bool sqlite_input_has(const struct sqlite_input *database, const char *table, const char *column);

/*
 * Describes in `failure` SQLite's last error, which came from reading `what`. Returns a negative
 * errno.
 */
int sqlite_input_explain(const struct sqlite_input *database, const char *what,
			 struct failure *failure);
void sqlite_input_close(struct sqlite_input *database);
