/*
 * Decides which range names of a source get rollups of their own.
 *
 * Programs put counters into names, so there must be a limit. A family is the names that differ
 * only in their numbers. It may grow until it has a third as many names as are still free. So a
 * counter stops at 1,024 names, the next one at 768, and `checkpoint` or `layer_0` to `layer_31`
 * find room however late they come.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/format/rollup.h"
#include "daemon/store/write/internal.h"
#include "proto/model/range_names.h"

#define MAX_RANGE_NAMES 4096
#define FREE_NAMES_PER_FAMILY_MEMBER 3

/* Gives the name rollups of its own if there is room, and returns whether there was. */
static bool admit(struct db *db, int64_t source, int64_t name, uint64_t family)
{
	int64_t members =
		DB_VALUE(db, "SELECT names FROM range_families WHERE source = ? AND family = ?",
			 DB_INT(source), DB_INT(family));
	DB_RUN(db,
	       "UPDATE sources SET range_names = range_names + 1 WHERE id = ? AND range_names < ?",
	       DB_INT(source), DB_INT(MAX_RANGE_NAMES - members * FREE_NAMES_PER_FAMILY_MEMBER));
	if (!db_changes(db))
		return false;
	DB_RUN(db, "INSERT INTO range_names VALUES (?, ?)", DB_INT(source), DB_INT(name));
	DB_RUN(db,
	       "INSERT INTO range_families VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET names = names + 1",
	       DB_INT(source), DB_INT(family));
	return true;
}

static uint64_t family_of(struct db *db, int64_t name)
{
	sqlite3_stmt *query = DB_QUERY(db, "SELECT name FROM names WHERE id = ?", DB_INT(name));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	uint64_t family = text ? range_name_family(text) : 0;
	sqlite3_reset(query);
	return family;
}

int64_t range_names_for_rollup(struct store *store, int64_t source, int64_t block, int64_t name)
{
	struct db *db = &store->db;
	if (DB_VALUE(db, "SELECT 1 FROM range_names WHERE source = ? AND name = ?", DB_INT(source),
		     DB_INT(name)) ||
	    admit(db, source, name, family_of(db, name)))
		return name;

	char *category = NULL;
	sqlite3_stmt *query =
		DB_QUERY(db, "UPDATE names SET last_block = ? WHERE id = ? RETURNING category",
			 DB_INT(block), DB_INT(name));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	if (text && !(category = strdup(text)))
		db_check(db, -ENOMEM);
	sqlite3_reset(query);
	int64_t other = names_intern(store, KPROF__KIND__KIND_RANGE, category, ROLLUP_OTHER_RANGES);
	free(category);
	return other;
}
