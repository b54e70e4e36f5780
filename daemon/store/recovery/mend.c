/* Replaces or deletes what refers to lost rows. Where in doubt, a record is left out, not doubled.
 */
#include "daemon/store/recovery/mend.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/store/sqlite/rows.h"
#include "proto/util/hash.h"

/* Changes that only the fleet still knows of have numbers far below this many more. */
#define SKIPPED_CHANGES (INT64_C(1) << 32)

/* Which blocks were folded is not known then, so none is folded again. */
static void restore_meta(struct db *db)
{
	DB_RUN(db,
	       "UPDATE meta SET store_id = (SELECT store_id FROM store_id_copy),"
	       " folded_block = (SELECT coalesce(max(id), 0) FROM blocks),"
	       " longest_block_ns = (SELECT coalesce(max(last_ns - first_ns), 0) FROM blocks),"
	       " change = ? + max((SELECT coalesce(max(change), 0) FROM rollups),"
	       " (SELECT coalesce(max(sent_change), 0) FROM periods))",
	       DB_INT(SKIPPED_CHANGES));
}

/* A source's row has its owner and its last batch, so nothing of it can be kept without that. */
static void delete_orphans(struct db *db)
{
	/* The sources of cleared_unsent are meant to be gone. */
	sqlite3_stmt *tables =
		DB_QUERY(db, "SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
			     " WHERE t.type = 'table' AND c.name = 'source'"
			     " AND t.name <> 'cleared_unsent'");
	while (db_row(db, tables))
		db_script(db, "DELETE FROM %s WHERE source NOT IN (SELECT id FROM sources)",
			  db_text(db, tables, 0) ?: "");
	DB_RUN(db, "DELETE FROM rollups WHERE period NOT IN (SELECT id FROM periods)");
	DB_RUN(db, "DELETE FROM busy WHERE period NOT IN (SELECT id FROM periods)");
	DB_RUN(db, "UPDATE sources SET bare = 1 WHERE id NOT IN (SELECT source FROM periods)"
		   " AND id NOT IN (SELECT source FROM blocks)");
}

/* How far a lost search for steps had come is not known, so one that found any starts at the end.
 */
static void replace_lost_step_tracks(struct db *db)
{
	DB_RUN(db,
	       "INSERT OR IGNORE INTO step_tracks (source, device, newest_ns, until_ns)"
	       " SELECT source, device, end_ns, iif(source IN ("
	       "SELECT source FROM blocks WHERE family = ?1 UNION SELECT source FROM periods AS p"
	       " WHERE EXISTS (SELECT 1 FROM rollups WHERE period = p.id AND kind = ?2)"
	       "), end_ns, 0) FROM busy_tracks",
	       DB_INT(FAMILY_STEP), DB_INT(KPROF__KIND__KIND_STEP));
}

/* Returns whether there were any. */
static bool delete_damaged_names(struct db *db)
{
	bool any = false;
	sqlite3_stmt *query = DB_QUERY(db, "SELECT id, kind, category, name FROM names");
	while (db_row(db, query)) {
		if (rows_name_is_sound(sqlite3_column_int(query, 1), db_text(db, query, 2),
				       db_text(db, query, 3)))
			continue;
		any = true;
		DB_RUN(db, "DELETE FROM names WHERE id = ?",
		       DB_INT(sqlite3_column_int64(query, 0)));
	}
	return any;
}

static void add_name_if_lost(struct db *db, int64_t id, int64_t kind)
{
	char text[64];
	int length = snprintf(text, sizeof(text), ROWS_LOST_NAME "%" PRId64 ")", id);
	DB_RUN(db,
	       "INSERT OR IGNORE INTO names (id, hash, kind, name) SELECT ?, ?, ?3, ?"
	       " WHERE ?3 BETWEEN 0 AND ? - 1",
	       DB_INT(id), DB_INT(XXH3_64bits(text, (size_t)length)), DB_INT(kind), DB_TEXT(text),
	       DB_INT(KIND_COUNT));
}

/* Records whose name is lost get one that says so, and still count in totals. */
static void replace_lost_names(struct salvage *salvage)
{
	struct db *db = salvage->to;
	sqlite3_stmt *query = DB_QUERY(db, "SELECT DISTINCT name, kind FROM rollups");
	while (db_row(db, query))
		add_name_if_lost(db, sqlite3_column_int64(query, 0),
				 sqlite3_column_int64(query, 1));

	/* These blocks may have names that no rollup has. */
	struct codec codec = {0};
	query = DB_QUERY(db,
			 "SELECT id FROM blocks WHERE id > (SELECT folded_block FROM meta)"
			 " OR family = ?",
			 DB_INT(FAMILY_RANGE));
	while (db_row(db, query)) {
		struct block block;
		int rc = rows_read_block(db, &codec, sqlite3_column_int64(query, 0), &block);
		for (size_t i = 0; rc == 0 && i < block.name_count; i++)
			add_name_if_lost(db, block.names[i].id, block.names[i].kind);
		block_release(&block);
		salvage->still_working();
	}
	codec_release(&codec);
}

/* The fleet keeps what it has, so it lacks something only of the sources that were not all sent. */
static void tell_fleet(struct db *db, uint64_t now_ns)
{
#define NOT_ALL_SENT                                                             \
	" WHERE (SELECT complete_ns FROM outbox) AND (version > sent_version"    \
	" OR coalesce(heard_ns, arrival_ns) >= (SELECT complete_ns FROM outbox)" \
	" OR id IN (SELECT source FROM periods WHERE version > sent_version))"
	DB_RUN(db,
	       "INSERT INTO gaps (source, from_ns, to_ns, state, reason)"
	       " SELECT id, 0, ?, ?, 'its node''s store was damaged' FROM sources" NOT_ALL_SENT,
	       DB_INT(now_ns), DB_INT(KPROF__TRACING_STATE__STATE_PARTIAL));
	DB_RUN(db, "UPDATE sources SET version = version + 1" NOT_ALL_SENT);
}

/* The triggers of schema.sql keep these tables, and have the same numbers. */
static void derive_tables(struct db *db)
{
	db_script(
		db,
		"UPDATE store_id_copy SET store_id = (SELECT store_id FROM meta);"
		" DELETE FROM long_blocks; DELETE FROM user_bytes; DELETE FROM user_searches;"
		" DELETE FROM source_counts; INSERT INTO source_counts"
		"  SELECT total(finished), total(NOT finished) FROM sources WHERE source_id NOT NULL;"
		" UPDATE meta SET watched_until_ns = 0;"
		" INSERT INTO long_blocks SELECT last_ns, id FROM blocks"
		"  WHERE last_ns - first_ns > 3600000000000;"
		" DELETE FROM host_blocks; UPDATE meta SET unlisted_source = 0;"
		" INSERT INTO host_blocks SELECT source, last_ns, id, first_ns, family FROM blocks"
		"  WHERE family IN (1, 2, 4);"
		" INSERT INTO user_bytes (uid, blocks, others)"
		"  SELECT uid, sum(in_blocks), sum(elsewhere) FROM ("
		"  SELECT uid, 0 AS in_blocks, 384 AS elsewhere FROM sources"
		"  UNION ALL SELECT uid, length(data) + 128, 0"
		"   FROM blocks JOIN sources AS s ON s.id = source"
		"  UNION ALL SELECT uid, 0, 128 FROM communicators JOIN sources AS s ON s.id = source"
		"  UNION ALL SELECT uid, 0, bytes FROM periods JOIN sources AS s ON s.id = source"
		"  UNION ALL SELECT uid, 0, bytes FROM name_owners) GROUP BY uid;"
		" UPDATE meta SET uncounted_block = 0, uncounted_period = max(uncounted_period,"
		"  (SELECT coalesce(max(id), 0) FROM periods WHERE bytes = 0))");
}

int mend_salvaged(struct salvage *salvage, uint64_t now_ns)
{
	struct db *db = salvage->to;
	if (salvage->lost_meta)
		restore_meta(db);
	salvage->lost_names |= delete_damaged_names(db);
	salvage->lost_any |= salvage->lost_names;
	if (salvage->lost_any) {
		delete_orphans(db);
		replace_lost_step_tracks(db);
		tell_fleet(db, now_ns);
	}
	if (salvage->lost_names)
		replace_lost_names(salvage);
	derive_tables(db);
	return db->failure.code;
}
