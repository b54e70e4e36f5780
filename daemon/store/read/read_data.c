/* Reads names, periods, rollups and blocks from a snapshot. */
#include <errno.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/clock.h"

static void read_optional(sqlite3_stmt *query, int column, protobuf_c_boolean *known,
			  uint64_t *value)
{
	*known = sqlite3_column_type(query, column) != SQLITE_NULL;
	*value = db_unsigned(query, column);
}

int snapshot_reach(struct snapshot *snapshot, Kprof__DaemonStatus *status)
{
	/*
	 * New blocks are in every answer, so they count for minutes and hours too. Most hours of an
	 * old store have no minutes, and a look-up for each source finds the first that may have
	 * some.
	 */
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		"WITH new (ns) AS (SELECT min(first_ns) FROM blocks NOT INDEXED WHERE id > ?1),"
		" hours AS NOT MATERIALIZED (SELECT * FROM periods INDEXED BY hours_by_start"
		"  WHERE hourly = 1 AND first_ns NOT NULL),"
		" kept (ns) AS (SELECT min((SELECT min(start_ns) FROM periods"
		"  WHERE source = s.id AND hourly = 0)) FROM sources AS s),"
		" minute (ns) AS (SELECT max(first_ns, minutes_gone_ns) FROM hours"
		"  WHERE start_ns > (SELECT ns FROM kept) - ?2 AND minutes_gone_ns <= last_ns"
		"  ORDER BY start_ns, 1 LIMIT 1),"
		" hour (ns) AS (SELECT first_ns FROM hours ORDER BY start_ns, 1 LIMIT 1)"
		" SELECT (SELECT min(first_ns) FROM blocks),"
		" (SELECT min(ns) FROM (SELECT ns FROM minute UNION ALL SELECT ns FROM new)),"
		" (SELECT min(ns) FROM (SELECT ns FROM hour UNION ALL SELECT ns FROM new))",
		DB_INT(snapshot->facts.folded_block), DB_INT(HOUR_NS));
	while (db_row(snapshot_db(snapshot), query)) {
		read_optional(query, 0, &status->has_oldest_record_ns, &status->oldest_record_ns);
		read_optional(query, 1, &status->has_oldest_minute_ns, &status->oldest_minute_ns);
		read_optional(query, 2, &status->has_oldest_hour_ns, &status->oldest_hour_ns);
	}
	return snapshot->db.failure.code;
}

/* ?2 is the viewer. */
#define SELECT_NAMES                                                               \
	"SELECT id, hash, kind, category, name, (SELECT raw FROM name_owners AS o" \
	" WHERE o.name = names.id AND (?2 IS NULL OR uid = ?2) AND raw NOT NULL) FROM names "
#define VIEWER(snapshot) DB_OPTIONAL((snapshot)->has_viewer, (snapshot)->viewer)

void snapshot_view_names_as(struct snapshot *snapshot, uint32_t uid)
{
	snapshot->has_viewer = true;
	snapshot->viewer = uid;
}

static int visit_names(struct snapshot *snapshot, sqlite3_stmt *query, name_visitor *visit,
		       void *context)
{
	struct db *db = snapshot_db(snapshot);
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct stored_name name = {sqlite3_column_int64(query, 0), db_unsigned(query, 1),
					   sqlite3_column_int(query, 2),   db_text(db, query, 3),
					   db_text(db, query, 4),          db_text(db, query, 5),
					   snapshot->class_patterns,       NULL};
		if (!rows_text_is_sound(name.raw))
			name.raw = NULL;
		if (!rows_name_is_sound((int)name.kind, name.category, name.name))
			failure_set(&db->failure, -EUCLEAN, "a stored name is damaged");
		rc = db->failure.code ? db->failure.code : visit(context, &name);
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_each_name(struct snapshot *snapshot, int64_t id, name_visitor *visit, void *context)
{
	const char *sql =
		id == SNAPSHOT_ANY ? SELECT_NAMES "ORDER BY id" : SELECT_NAMES "WHERE id = ?1";
	return visit_names(snapshot,
			   DB_QUERY(snapshot_db(snapshot), sql, DB_INT(id), VIEWER(snapshot)),
			   visit, context);
}

int snapshot_names_with_hash(struct snapshot *snapshot, uint64_t hash, const uint32_t *uid,
			     name_visitor *visit, void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot),
			 SELECT_NAMES
			 "WHERE hash = ?1 AND (?3 IS NULL OR EXISTS"
			 " (SELECT 1 FROM name_owners AS o WHERE o.name = names.id AND uid = ?3))",
			 DB_INT(hash), VIEWER(snapshot), DB_OPTIONAL(uid, uid ? *uid : 0));
	return visit_names(snapshot, query, visit, context);
}

/* The losses are in the order of LossCause. */
#define SELECT_PERIODS                                                                         \
	"SELECT id, source, start_ns, first_ns, last_ns + 1, blocks_gone_ns, minutes_gone_ns," \
	" expiring, damaged, buffer_full, cupti, over_limit, invalid FROM periods "

static int visit_periods(struct snapshot *snapshot, const char *sql, uint64_t length_ns,
			 int64_t source, struct window window, period_visitor *visit, void *context)
{
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql,
				       DB_INT(window.from_ns - window.from_ns % length_ns),
				       DB_INT(window.until_ns), DB_INT(source));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		if (!snapshot_has_in_focus(snapshot, sqlite3_column_int64(query, 1)))
			continue;
		struct period period = {
			.id = sqlite3_column_int64(query, 0),
			.source = sqlite3_column_int64(query, 1),
			.window = {db_unsigned(query, 2), db_unsigned(query, 2) + length_ns},
			.occupied = {db_unsigned(query, 3), db_unsigned(query, 4)},
			.blocks_gone_ns = db_unsigned(query, 5),
			.minutes_gone_ns = db_unsigned(query, 6),
			.expiring = sqlite3_column_int(query, 7),
			.damaged = db_unsigned(query, 8),
		};
		for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
			period.losses[cause] = db_unsigned(query, 9 + cause);
		rc = visit(context, &period);
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_each_hour(struct snapshot *snapshot, int64_t source, struct window window,
		       period_visitor *visit, void *context)
{
	const char *sql = SELECT_PERIODS "WHERE source = ?3 AND hourly = 1"
					 " AND start_ns >= ?1 AND start_ns < ?2";
	if (source == SNAPSHOT_ANY)
		sql = SELECT_PERIODS "INDEXED BY hours_by_start WHERE hourly = 1"
				     " AND start_ns >= ?1 AND start_ns < ?2";
	return visit_periods(snapshot, sql, HOUR_NS, source,
			     snapshot_cut_to_focus(snapshot, window), visit, context);
}

int snapshot_each_minute(struct snapshot *snapshot, int64_t source, struct window window,
			 period_visitor *visit, void *context)
{
	return visit_periods(
		snapshot,
		SELECT_PERIODS
		"WHERE source = ?3 AND hourly = 0 AND start_ns >= ?1 AND start_ns < ?2",
		MINUTE_NS, source, window, visit, context);
}

#define SELECT_ROLLUPS "SELECT name, device, data FROM rollups WHERE period = ? AND kind = ?"

int snapshot_each_rollup(struct snapshot *snapshot, const struct period *period, Kprof__Kind kind,
			 int64_t name, int (*visit)(void *context, const struct rollup_row *row),
			 void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot),
			 name == SNAPSHOT_ANY ? SELECT_ROLLUPS : SELECT_ROLLUPS " AND name = ?",
			 DB_INT(period->id), DB_INT(kind), DB_INT(name));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct rollup_row row = {sqlite3_column_int64(query, 0), db_unsigned(query, 1),
					 db_blob(snapshot_db(snapshot), query, 2)};
		rc = visit(context, &row);
	}
	return snapshot_result(snapshot, rc);
}

#define SELECT_BLOCKS "SELECT id, source, family, first_ns, last_ns, 0 FROM blocks "

static int visit_blocks(struct snapshot *snapshot, sqlite3_stmt *query, block_visitor *visit,
			void *context)
{
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct block_row row = {
			sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
			sqlite3_column_int(query, 2),   db_unsigned(query, 3),
			db_unsigned(query, 4),          db_unsigned(query, 5)};
		rc = visit(context, &row);
	}
	return snapshot_result(snapshot, rc);
}

/* ?3 is longest_block_ns, and the blocks that are longer are in long_blocks. */
#define SELECT_SHORT_BLOCKS                                                     \
	SELECT_BLOCKS                                                           \
	"INDEXED BY blocks_by_time WHERE first_ns >= ?1 - ?3 AND first_ns < ?2" \
	" AND last_ns >= ?1 AND last_ns - first_ns <= ?3 AND ?4 IN (0, source)"
#define SELECT_LONG_BLOCKS                                                                   \
	SELECT_BLOCKS                                                                        \
	"NOT INDEXED WHERE id IN (SELECT block FROM long_blocks AS l WHERE l.last_ns >= ?1)" \
	" AND first_ns < ?2 AND last_ns - first_ns > ?3 AND ?4 IN (0, source)"

int snapshot_each_block(struct snapshot *snapshot, int64_t source, struct window window,
			block_visitor *visit, void *context)
{
	const char *sql = snapshot_sql(snapshot, 2,
				       SELECT_SHORT_BLOCKS " UNION ALL " SELECT_LONG_BLOCKS
							   " ORDER BY first_ns",
				       SELECT_SHORT_BLOCKS " ORDER BY first_ns");
	window = snapshot_cut_to_focus(snapshot, window);
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql, DB_INT(window.from_ns),
				       DB_INT(window.until_ns), DB_INT(snapshot->longest_block_ns),
				       DB_INT(source));
	return visit_blocks(snapshot, query, visit, context);
}

static int each_block_after(struct snapshot *snapshot, int64_t watermark, struct window window,
			    block_visitor *visit, void *context)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		SELECT_BLOCKS "NOT INDEXED WHERE id > ?3 AND last_ns >= ?1 AND first_ns < ?2",
		DB_INT(window.from_ns), DB_INT(window.until_ns), DB_INT(watermark));
	return visit_blocks(snapshot, query, visit, context);
}

int snapshot_each_new_block(struct snapshot *snapshot, struct window window, block_visitor *visit,
			    void *context)
{
	return each_block_after(snapshot, snapshot->facts.folded_block, window, visit, context);
}

int snapshot_each_new_busy_block(struct snapshot *snapshot, struct window window,
				 block_visitor *visit, void *context)
{
	return each_block_after(snapshot, snapshot->facts.busy_block, window, visit, context);
}

bool snapshot_lists_host_blocks(struct snapshot *snapshot, int64_t source, enum family family)
{
	return (family == FAMILY_RANGE || family == FAMILY_LAUNCH || family == FAMILY_SYNC) &&
	       DB_VALUE(snapshot_db(snapshot),
			snapshot_sql(snapshot, 3, "SELECT ? > unlisted_source FROM meta",
				     SQL_NO_ROWS),
			DB_INT(source));
}

/* Each block's row is on a page of its own, so an index with all columns is far quicker. */
int snapshot_each_block_of(struct snapshot *snapshot, int64_t source, enum family family,
			   block_visitor *visit, void *context)
{
	const char *sql =
		SELECT_BLOCKS "INDEXED BY blocks_by_source WHERE source = ? AND family = ?"
			      " ORDER BY first_ns";
	if (family == FAMILY_GPU)
		sql = "SELECT id, source, 0, first_ns, last_ns, end_ns FROM blocks"
		      " INDEXED BY gpu_blocks_by_end WHERE source = ? AND family = 0 ORDER BY first_ns";
	else if (snapshot_lists_host_blocks(snapshot, source, family))
		sql = "SELECT block, source, family, first_ns, last_ns, 0 FROM host_blocks"
		      " WHERE source = ? AND family = ? ORDER BY first_ns";
	return visit_blocks(snapshot,
			    DB_QUERY(snapshot_db(snapshot), sql, DB_INT(source), DB_INT(family)),
			    visit, context);
}

uint64_t snapshot_last_start_ns(struct snapshot *snapshot)
{
	uint64_t long_ns = (uint64_t)DB_VALUE(
		snapshot_db(snapshot),
		snapshot_sql(snapshot, 2, "SELECT max(last_ns) FROM long_blocks", SQL_NO_ROWS));
	uint64_t short_ns =
		(uint64_t)DB_VALUE(snapshot_db(snapshot),
				   "SELECT max(last_ns) FROM blocks INDEXED BY blocks_by_time"
				   " WHERE first_ns >= (SELECT max(first_ns) FROM blocks) - ?",
				   DB_INT(snapshot->longest_block_ns));
	return long_ns > short_ns ? long_ns : short_ns;
}

int snapshot_read_parts(struct snapshot *snapshot, int64_t id, unsigned wanted, struct block *block)
{
	snapshot->codec.unwanted_columns = ~wanted;
	return rows_read_block(snapshot_db(snapshot), &snapshot->codec, id, block);
}

int snapshot_read_block(struct snapshot *snapshot, int64_t id, struct block *block)
{
	return snapshot_read_parts(snapshot, id, CODEC_ALL_PARTS, block);
}

int snapshot_copy_block(struct snapshot *snapshot, int64_t id, struct buffer *out)
{
	return rows_copy_block(snapshot_db(snapshot), id, out);
}
