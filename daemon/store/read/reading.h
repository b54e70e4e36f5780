/* What the reading half of the store shares among its files. */
#pragma once

#include <assert.h>
#include <sys/stat.h>

#include "daemon/names/class_patterns.h"
#include "daemon/store/format/codec.h"
#include "daemon/store/read/snapshot.h"
#include "daemon/store/sqlite/db.h"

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
 * Returns the text of QUERY(is_recent), where `is_recent` follows the id of a source. It holds for
 * the sources that had not ended before since_ns, which must be ?1. In an older file it holds for
 * all.
 */
#define SNAPSHOT_SQL_OF_RECENT(snapshot, since_ns, QUERY)                         \
	((since_ns) && (snapshot)->version >= 3 ? QUERY("IN (" SELECT_RECENT ")") \
						: QUERY("NOT NULL"))

/* Visits the first column of each row of a query. */
int snapshot_visit_ids(struct snapshot *snapshot, sqlite3_stmt *query,
		       int (*visit)(void *context, int64_t id), void *context);
/*
 * Steps to the next row, in a loop whose visitor last returned `rc`. Returns false at the end, if
 * `rc` is not 0, or if the snapshot has failed or was cancelled.
 */
bool snapshot_row(struct snapshot *snapshot, sqlite3_stmt *query, int rc);
/* Returns the result of such a loop: the sticky error, or else the visitor's error, or else 0. */
int snapshot_result(struct snapshot *snapshot, int rc);
/* Reads the file's class patterns into the snapshot, whose version must be set. */
void snapshot_read_classes(struct snapshot *snapshot);
