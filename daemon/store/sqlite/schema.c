#include "daemon/store/sqlite/schema.h"

/*
 * Times are nanoseconds since the Unix epoch. first_ns is the earliest start of the records that
 * a row stands for, last_ns the latest start, and end_ns the latest end. arrival_ns is when the
 * daemon last added to the row, and is what its age counts from.
 */
static const char tables[] =
	/* One row. Blocks up to folded_block are in the rollups. */
	"CREATE TABLE meta (store_id BLOB NOT NULL, folded_block INTEGER NOT NULL DEFAULT 0,"
	"  change INTEGER NOT NULL DEFAULT 0, longest_block_ns INTEGER NOT NULL DEFAULT 0,"
	"  expired_until_ns INTEGER NOT NULL DEFAULT 0, wal_limit_bytes INTEGER NOT NULL DEFAULT "
	"0);"
	"INSERT INTO meta (store_id) VALUES (randomblob(16));"

	/*
	 * identity is a Source message. connection is set while a client is there. A cleared source
	 * has no source_id: it is hidden, and waits to be deleted. The two marks are earlier values
	 * of `records`, from which a rate follows. A bare source has sent no records yet, or all of
	 * them have expired.
	 */
	"CREATE TABLE sources (id INTEGER PRIMARY KEY AUTOINCREMENT, uid INTEGER NOT NULL,"
	"  source_id BLOB, connection INTEGER, finished INTEGER NOT NULL DEFAULT 0,"
	"  stored_batch INTEGER NOT NULL DEFAULT 0, hello_ns INTEGER NOT NULL,"
	"  arrival_ns INTEGER NOT NULL, records INTEGER NOT NULL DEFAULT 0,"
	"  mark_ns INTEGER NOT NULL, mark_records INTEGER NOT NULL DEFAULT 0,"
	"  old_mark_ns INTEGER NOT NULL, old_mark_records INTEGER NOT NULL DEFAULT 0,"
	"  first_ns INTEGER, end_ns INTEGER, range_names INTEGER NOT NULL DEFAULT 0,"
	"  version INTEGER NOT NULL DEFAULT 1, sent_version INTEGER NOT NULL DEFAULT 0,"
	"  sent_ns INTEGER NOT NULL DEFAULT 0, resend INTEGER NOT NULL DEFAULT 0,"
	"  bare INTEGER NOT NULL DEFAULT 1, identity BLOB NOT NULL, UNIQUE (source_id, uid));"
	"CREATE INDEX unfinished_sources ON sources (id) WHERE NOT finished;"
	"CREATE INDEX empty_sources ON sources (arrival_ns) WHERE bare;"
	/* facts is a Device message. */
	"CREATE TABLE devices (source INTEGER, ordinal INTEGER, facts BLOB NOT NULL,"
	"  PRIMARY KEY (source, ordinal)) WITHOUT ROWID;"
	"CREATE TABLE spans (source INTEGER, number INTEGER, from_ns INTEGER NOT NULL, to_ns "
	"INTEGER,"
	"  PRIMARY KEY (source, number)) WITHOUT ROWID;"
	/* The times in which a source was not simply tracing. */
	"CREATE TABLE gaps (source INTEGER NOT NULL, from_ns INTEGER NOT NULL, to_ns INTEGER,"
	"  state INTEGER NOT NULL, reason TEXT);"
	"CREATE INDEX gaps_by_source ON gaps (source, to_ns);"

	/*
	 * A name lives while an hour's rollup has it. One that rolled up as "(other)" is only in
	 * blocks, and lives until last_block is gone.
	 */
	"CREATE TABLE names (id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER NOT NULL,"
	"  kind INTEGER NOT NULL, last_block INTEGER, category TEXT, name TEXT NOT NULL);"
	"CREATE INDEX names_by_hash ON names (hash);"
	"CREATE INDEX names_by_block ON names (last_block) WHERE last_block NOT NULL;"
	/* raw is the mangled name. It is each user's own, as it may tell more than the name. */
	"CREATE TABLE name_owners (name INTEGER, uid INTEGER, raw TEXT, PRIMARY KEY (name, uid))"
	"  WITHOUT ROWID;"
	"CREATE TRIGGER name_deleted AFTER DELETE ON names"
	"  BEGIN DELETE FROM name_owners WHERE name = old.id; END;"
	/* The range names that have rollups of their own. */
	"CREATE TABLE range_names (source INTEGER, name INTEGER, PRIMARY KEY (source, name))"
	"  WITHOUT ROWID;";

static const char data_tables[] =
	"CREATE TABLE blocks (id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER NOT NULL,"
	"  family INTEGER NOT NULL, version INTEGER NOT NULL, count INTEGER NOT NULL,"
	"  first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
	"  arrival_ns INTEGER NOT NULL, data BLOB NOT NULL);"
	"CREATE INDEX blocks_by_time ON blocks (first_ns, last_ns, source, family);"
	"CREATE INDEX blocks_by_source ON blocks (source, family, count, arrival_ns);"

	/*
	 * A minute or an hour of one source. Both are kept up from the start, so a long window is
	 * read in hours. An hour also says up to when its blocks and its minutes have been deleted,
	 * and whether some of its own rollups have.
	 */
	"CREATE TABLE periods (id INTEGER PRIMARY KEY AUTOINCREMENT, hourly INTEGER NOT NULL,"
	"  start_ns INTEGER NOT NULL, source INTEGER NOT NULL, arrival_ns INTEGER NOT NULL,"
	"  first_ns INTEGER, last_ns INTEGER, blocks_gone_ns INTEGER NOT NULL DEFAULT 0,"
	"  minutes_gone_ns INTEGER NOT NULL DEFAULT 0, expiring INTEGER NOT NULL DEFAULT 0,"
	"  damaged INTEGER NOT NULL DEFAULT 0,"
	"  buffer_full INTEGER NOT NULL DEFAULT 0, cupti INTEGER NOT NULL DEFAULT 0,"
	"  over_limit INTEGER NOT NULL DEFAULT 0, invalid INTEGER NOT NULL DEFAULT 0,"
	"  records INTEGER NOT NULL DEFAULT 0, version INTEGER NOT NULL DEFAULT 0,"
	"  sent_version INTEGER NOT NULL DEFAULT 0, sent_ns INTEGER NOT NULL DEFAULT 0,"
	"  sent_change INTEGER NOT NULL DEFAULT 0, sent_records INTEGER NOT NULL DEFAULT 0,"
	"  unreadable INTEGER NOT NULL DEFAULT 0, lacks_minutes INTEGER NOT NULL DEFAULT 0,"
	"  UNIQUE (source, hourly, start_ns));"
	"CREATE INDEX hours_by_start ON periods (start_ns) WHERE hourly = 1;"
	"CREATE INDEX periods_by_age ON periods (hourly, arrival_ns);"
	"CREATE TABLE rollups (period INTEGER, kind INTEGER, name INTEGER, device INTEGER,"
	"  hourly INTEGER NOT NULL, born INTEGER NOT NULL, change INTEGER NOT NULL,"
	"  data BLOB NOT NULL,"
	"  PRIMARY KEY (period, kind, name, device)) WITHOUT ROWID;"
	"CREATE INDEX hours_by_name ON rollups (name) WHERE hourly = 1;"

	"CREATE TRIGGER source_deleted AFTER DELETE ON sources BEGIN"
	"  DELETE FROM devices WHERE source = old.id; DELETE FROM spans WHERE source = old.id;"
	"  DELETE FROM gaps WHERE source = old.id; DELETE FROM range_names WHERE source = old.id;"
	"END;";

static const char busy_tables[] =
	/*
	 * One device of one source. Its records may have been deleted up to gone_ns. Between the
	 * two left_out times, some of its busy time was not counted.
	 */
	"CREATE TABLE busy_tracks (source INTEGER, device INTEGER, uuid TEXT,"
	"  first_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, gone_ns INTEGER NOT NULL,"
	"  left_out_from_ns INTEGER NOT NULL, left_out_until_ns INTEGER NOT NULL,"
	"  PRIMARY KEY (source, device)) WITHOUT ROWID;"
	"CREATE INDEX busy_tracks_by_gpu ON busy_tracks (uuid, end_ns) WHERE uuid NOT NULL;"
	/* data is a busy_rollup. change rises together with that of the other rollups. */
	"CREATE TABLE busy (period INTEGER, device INTEGER, change INTEGER NOT NULL,"
	"  data BLOB NOT NULL, PRIMARY KEY (period, device)) WITHOUT ROWID;"
	"CREATE INDEX gpu_blocks_by_end ON blocks (source, end_ns, first_ns, last_ns)"
	"  WHERE family = 0;"
	"CREATE TRIGGER busy_period_deleted AFTER DELETE ON periods"
	"  BEGIN DELETE FROM busy WHERE period = old.id; END;"
	"CREATE TRIGGER busy_source_deleted AFTER DELETE ON sources"
	"  BEGIN DELETE FROM busy_tracks WHERE source = old.id; END;";

/*
 * For the fleet. A source or a period is unsent while its version is above its sent_version. A
 * source with `resend` has described a device anew, so its rows in the fleet are out of date.
 */
static const char outbox_tables[] =
	/*
	 * One row. complete_ns is 0 until a daemon has had a fleet. The sources below resend_below
	 * have yet to be searched for what was confirmed since resend_since_ns.
	 */
	"CREATE TABLE outbox (complete_ns INTEGER NOT NULL, told_ns INTEGER NOT NULL,"
	"  expired_records INTEGER NOT NULL, resend_below INTEGER NOT NULL,"
	"  resend_since_ns INTEGER NOT NULL, resend_lost INTEGER NOT NULL);"
	"INSERT INTO outbox VALUES (0, 0, 0, 0, 0, 0);"
	"CREATE TABLE cleared_unsent (source INTEGER PRIMARY KEY, hello_ns INTEGER NOT NULL,"
	"  first_ns INTEGER, end_ns INTEGER);"
	"CREATE TABLE expired_unsent (id INTEGER PRIMARY KEY AUTOINCREMENT, uid INTEGER NOT NULL,"
	"  start_ns INTEGER NOT NULL, records INTEGER NOT NULL, UNIQUE (uid, start_ns));"
	"CREATE INDEX unsent_sources ON sources (id) WHERE version > sent_version;"
	"CREATE INDEX resent_sources ON sources (id) WHERE resend;"
	"CREATE INDEX unsent_periods ON periods (id) WHERE version > sent_version;";

int schema_create(struct db *db)
{
	if (DB_VALUE(db, "PRAGMA application_id") == SCHEMA_APPLICATION_ID)
		return 0;
	/* Not yet in WAL mode, so the id is in the file's own header from the first moment. */
	return db_script(db,
			 "PRAGMA page_size = %d; BEGIN; PRAGMA auto_vacuum = INCREMENTAL;"
			 "PRAGMA application_id = %d; PRAGMA user_version = %d; %s %s %s %s COMMIT",
			 SCHEMA_PAGE_BYTES, SCHEMA_APPLICATION_ID, SCHEMA_VERSION, tables,
			 data_tables, busy_tables, outbox_tables);
}

migration *const schema_migrations[SCHEMA_VERSION] = {NULL};

int schema_migrate(struct db *db, migration *const *migrations)
{
	for (int version = 1; migrations[version - 1]; version++) {
		if (DB_VALUE(db, "PRAGMA user_version") != version)
			continue;
		DB_RUN(db, "BEGIN IMMEDIATE");
		migrations[version - 1](db);
		db_script(db, "PRAGMA user_version = %d; COMMIT", version + 1);
	}
	return db->failure.code;
}
