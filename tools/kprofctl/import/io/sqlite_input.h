/* An input that is an SQLite database, opened to be read. The file itself is never touched. */
#pragma once

#include <sqlite3.h>

#include "tools/kprofctl/import/io/input.h"
#include "tools/kprofctl/import/io/scratch.h"

/* All zeros is a closed one. It must not move once it is open. */
struct sqlite_input {
	sqlite3 *db;
	struct scratch content;
	sqlite3_vfs vfs;
	char vfs_name[32];
};

/* Nothing of the input may have been read. The caller closes it, also after a failure. */
int sqlite_input_open(struct sqlite_input *database, struct input *input, struct failure *failure);
/* Whether the table has that column, or with NULL whether it is there. A view is no table. */
bool sqlite_input_has(const struct sqlite_input *database, const char *table, const char *column);
/* Puts SQLite's last failure, which came from reading `what`, in words. Returns an errno. */
int sqlite_input_explain(const struct sqlite_input *database, const char *what,
			 struct failure *failure);
void sqlite_input_close(struct sqlite_input *database);
