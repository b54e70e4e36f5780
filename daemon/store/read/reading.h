/* What the reading half of the store shares among its files. */
#pragma once

#include <assert.h>
#include <sys/stat.h>

#include "daemon/names/class_patterns.h"
#include "daemon/store/format/codec.h"
#include "daemon/store/read/focus.h"
#include "daemon/store/sqlite/db.h"

/* See focus.h. All zeros is no focus. */
struct focus {
	bool is_set;
	/* These are the ids of its sources, in rising order. */
	int64_t *sources;
	size_t count;
	size_t capacity;
	/* All their hours lie in this window, and all their records start in it. */
	struct window reach;
};

struct snapshot {
	const struct store_file *file;
	struct db db;
	struct codec codec;
	bool (*abandoned)(void *context);
	void *context;
	/*
	 * The file was opened with no locks and no WAL, so any change to its status voids the
	 * answer.
	 */
	bool immutable;
	struct stat status_at_open;
	/* The file has this version, which may be older than SCHEMA_VERSION. */
	int64_t version;
	/* It is between snapshot_begin and snapshot_end, or is borrowed. */
	bool begun;
	/* It is within the file's gate. */
	bool entered;
	/* It reads only this generation of the file. */
	unsigned generation;
	bool has_writer;
	bool has_viewer;
	uint32_t viewer;
	struct store_facts facts;
	struct focus focus;
	char class_patterns[CLASS_PATTERNS_BYTES];
	uint64_t longest_block_ns;
	uint64_t wal_limit_bytes;
	uint64_t begun_ns;
	uint64_t checked_ns;
};

/* Returns the connection to read from. The snapshot must have begun. */
static inline struct db *snapshot_db(struct snapshot *snapshot)
{
	assert(snapshot->begun);
	return &snapshot->db;
}

/* This stands for a query of a table that an older file lacks. */
#define SQL_NO_ROWS "SELECT NULL WHERE 0"

/*
 * Returns `sql` if the file has at least version `since`, and otherwise `older_sql`. That is
 * SQL_NO_ROWS for a new table. For a new column it is the same query with the column's default in
 * its place, and it may leave out the last parameters.
 */
static inline const char *snapshot_sql(const struct snapshot *snapshot, int since, const char *sql,
				       const char *older_sql)
{
	return snapshot->version >= since ? sql : older_sql;
}

/* No record of a source ends later than this, and nothing was heard of it later. */
#define SOURCE_END                                                   \
	"CASE WHEN connection IS NULL THEN max(coalesce(end_ns, 0)," \
	" coalesce(heard_ns, arrival_ns)) ELSE 0x7fffffffffffffff END"
#define SELECT_SOURCES_BY_END "SELECT id FROM sources INDEXED BY sources_by_end WHERE "
#define SELECT_CONNECTED \
	SELECT_SOURCES_BY_END "finished = 0 AND " SOURCE_END " = 0x7fffffffffffffff"
#define SELECT_RECENT SELECT_SOURCES_BY_END "finished IN (0, 1) AND " SOURCE_END " >= ?1"
/*
 * Runs QUERY(is_wanted) with the window as ?1 and ?2, where `is_wanted` follows the id of a source.
 * That holds for the sources in the focus that had not ended before the window, and may hold for
 * any other.
 */
#define SNAPSHOT_QUERY_OF_SOURCES(snapshot, window, QUERY)                      \
	snapshot_query_of_sources(snapshot, window, QUERY("BETWEEN ?3 AND ?4"), \
				  QUERY("IN (" SELECT_RECENT ")"))
sqlite3_stmt *snapshot_query_of_sources(struct snapshot *snapshot, struct window window,
					const char *sql_by_id, const char *sql_of_recent);

/* Visits the sources in the focus whose id is in the first column of a query's rows. */
int snapshot_visit_ids(struct snapshot *snapshot, sqlite3_stmt *query,
		       int (*visit)(void *context, int64_t id), void *context);
/*
 * Steps to the next row, in a loop whose visitor last returned `rc`. Returns false at the end, if
 * `rc` is not 0, or if the snapshot has failed or was cancelled.
 */
bool snapshot_row(struct snapshot *snapshot, sqlite3_stmt *query, int rc);
/* Returns the result of such a loop: the sticky error, or else the visitor's error, or else 0. */
int snapshot_result(struct snapshot *snapshot, int rc);
/* Returns whether the table host_blocks has all of the source's blocks of this family. */
bool snapshot_lists_host_blocks(struct snapshot *snapshot, int64_t source, enum family family);
/* Reads the file's class patterns into the snapshot, whose version must be set. */
void snapshot_read_classes(struct snapshot *snapshot);
