/* Reads the sources and blocks that reach into a window. */
#include "daemon/store/read/read_running.h"

#include "daemon/store/read/reading.h"

#define SELECT_RUNNING(is_recent)                    \
	"SELECT id FROM sources WHERE id " is_recent \
	" AND end_ns >= ?1 AND first_ns < ?2 AND +source_id NOT NULL"

int snapshot_each_running_source(struct snapshot *snapshot, struct window window,
				 int (*visit)(void *context, int64_t id), void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot),
			 SNAPSHOT_SQL_OF_RECENT(snapshot, window.from_ns, SELECT_RUNNING),
			 DB_INT(window.from_ns), DB_INT(window.until_ns));
	return snapshot_visit_ids(snapshot, query, visit, context);
}

#define SELECT_BLOCKS "SELECT id, first_ns, last_ns, end_ns, count FROM blocks INDEXED BY "
#define RUNNING " AND source = ?1 AND end_ns >= ?2 AND first_ns < ?3"

int snapshot_each_running_block(
	struct snapshot *snapshot, int64_t source, enum family family, struct window window,
	int (*visit)(void *context, const struct block_row *row, uint64_t count), void *context)
{
	/* Only the GPU's blocks have an index on their end. */
	const char *sql = SELECT_BLOCKS "blocks_by_source WHERE family = ?4" RUNNING;
	if (family == FAMILY_GPU)
		sql = SELECT_BLOCKS "gpu_blocks_by_end WHERE family = 0 AND ?4 = 0" RUNNING;
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), sql, DB_INT(source), DB_INT(window.from_ns),
			 DB_INT(window.until_ns), DB_INT(family));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct block_row row = {.id = sqlite3_column_int64(query, 0),
					.source = source,
					.family = family,
					.first_ns = db_unsigned(query, 1),
					.last_ns = db_unsigned(query, 2),
					.end_ns = db_unsigned(query, 3)};
		rc = visit(context, &row, db_unsigned(query, 4));
	}
	return snapshot_result(snapshot, rc);
}
