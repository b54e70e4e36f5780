/*
 * Notes what has expired, in three places, none of which depends on a clock:
 *
 *     expired_times   for a question with a window: the times that each user has lost
 *     sources         for one without: up to when a source has lost its hours
 *     expired_jobs    also for one without: the jobs that have lost a whole source
 */
#include "daemon/store/read/read_expired.h"
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* The hours of one era are noted as one window, so that a stray time stays apart from the rest. */
#define ERA_NS (32 * DAY_NS)
/* The notes must not fill the store, so each user has only the latest. */
#define MAX_JOBS_PER_USER 1024

void expired_note_hour(struct store *store, int64_t hour)
{
	struct db *db = &store->db;
	/* Its losses may lie anywhere in it. What is cleared has not expired. */
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT source, uid, start_ns, iif(last_ns IS NULL OR damaged OR buffer_full"
		" OR cupti OR over_limit OR invalid, start_ns + ?2, last_ns + 1) FROM periods AS p"
		" JOIN sources AS s ON s.id = source WHERE p.id = ?1 AND source_id NOT NULL",
		DB_INT(hour), DB_INT(HOUR_NS));
	if (!db_row(db, query))
		return;
	int64_t source = sqlite3_column_int64(query, 0);
	int64_t uid = sqlite3_column_int64(query, 1);
	struct window window = {db_unsigned(query, 2), db_unsigned(query, 3)};
	sqlite3_reset(query);
	DB_RUN(db,
	       "INSERT INTO expired_times VALUES (?, ?, ?3, ?4) ON CONFLICT DO UPDATE"
	       " SET from_ns = min(from_ns, ?3), until_ns = max(until_ns, ?4)",
	       DB_INT(uid), DB_INT(window.from_ns / ERA_NS), DB_INT(window.from_ns),
	       DB_INT(window.until_ns));
	DB_RUN(db,
	       "UPDATE sources SET expired_until_ns = ?2 WHERE id = ?1 AND expired_until_ns < ?2",
	       DB_INT(source), DB_INT(window.until_ns));
}

void expired_note_source(struct store *store, int64_t source)
{
	struct db *db = &store->db;
	sqlite3_stmt *query = DB_QUERY(db,
				       "SELECT identity, uid, expired_until_ns FROM sources"
				       " WHERE id = ? AND source_id NOT NULL AND records",
				       DB_INT(source));
	if (!db_row(db, query))
		return;
	/* A damaged identity must not stop retention, and its job is in no answer. */
	struct cursor packed = db_blob(db, query, 0);
	Kprof__Source *identity = kprof__source__unpack(NULL, packed.remaining, packed.data);
	int64_t uid = sqlite3_column_int64(query, 1);
	uint64_t until_ns = db_unsigned(query, 2);
	sqlite3_reset(query);
	/* A later job of the same name has lost nothing, so the note ends with today's sources. */
	if (identity && identity->job) {
		DB_RUN(db,
		       "INSERT INTO expired_jobs VALUES (?, ?, (SELECT max(id) FROM sources), ?, ?)"
		       " ON CONFLICT DO UPDATE SET last_source = excluded.last_source,"
		       " until_ns = max(until_ns, excluded.until_ns), noted_ns = excluded.noted_ns",
		       DB_INT(uid), DB_INT(expired_job_key(identity->job)), DB_INT(until_ns),
		       DB_INT(store->clock.now_ns));
		DB_RUN(db,
		       "DELETE FROM expired_jobs WHERE (SELECT count(*) FROM expired_jobs"
		       " WHERE uid = ?1) > ?2 AND uid = ?1 AND job IN (SELECT job FROM expired_jobs"
		       " WHERE uid = ?1 ORDER BY noted_ns, until_ns LIMIT ?2 / 8)",
		       DB_INT(uid), DB_INT(MAX_JOBS_PER_USER));
	}
	kprof__source__free_unpacked(identity, NULL);
}
