/*
 * Keeps track of what the fleet has yet to get.
 *
 * No data is copied for it. A source or a period has a `version`, which every change raises, and a
 * `sent_version`, which the fleet has confirmed. It is unsent while the first is the higher:
 *
 *     unsent --- read from a snapshot, sent, outbox_settle(receipt) ---> sent
 *        ^                                                                |
 *        +------------------- a change, or outbox_send_again -------------+
 *
 * A receipt holds the version that was read, so a change during the sending leaves the row unsent.
 * Each rollup has the number of its last change, and only those above the period's sent_change are
 * sent. Sending something twice does no harm, since the fleet keeps the highest version.
 *
 * outbox_send_again is for a fleet that has lost data. A source's `resend` flag is for a device
 * that was described anew, since the fleet has its facts in each row. Both only note the wish, and
 * outbox_prepare marks the rows as unsent in bounded steps.
 *
 * Retention does not wait for the fleet. What it deletes unsent is counted in expired_unsent, and
 * cleared sources are listed in cleared_unsent, until the fleet has confirmed those notes too.
 */
#include "daemon/store/write/outbox.h"

#include <assert.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/write/internal.h"
#include "proto/util/hash.h"

/* These bound how long batches wait behind one transaction. */
#define PERIODS_PER_STEP 128
#define STEPS_PER_TRANSACTION 256
/* Counts of losses come from clients, and their sums must stay integers. */
#define MAX_UNSENT_RECORDS (INT64_C(1) << 40)
/* Nothing in the store arrived earlier. */
#define FIRST_HELLO "(SELECT min(hello_ns) FROM sources)"

static void note_minute_deletion(struct db *db, int64_t minute)
{
	DB_RUN(db,
	       "UPDATE periods AS h SET lacks_minutes = 1, version = h.version + 1"
	       " FROM periods AS m WHERE m.id = ?1 AND m.version > m.sent_version"
	       " AND h.source = m.source AND h.hourly = 1"
	       " AND h.start_ns = m.start_ns - m.start_ns % ?2 AND NOT h.lacks_minutes",
	       DB_INT(minute), DB_INT(HOUR_NS));
}

/*
 * Returns an upper bound on the hour's records that the fleet lacks, since some may be on their
 * way. If it lacks only the losses, or the note of missing minutes, the whole hour counts.
 */
static int64_t count_unsent(struct db *db, int64_t hour)
{
	return DB_VALUE(
		db,
		"SELECT iif(p.records > sent_records, p.records - sent_records, min(?2,"
		" lacks_minutes * p.records + buffer_full + cupti + over_limit + invalid))"
		" FROM outbox, periods AS p JOIN sources AS s ON s.id = source WHERE p.id = ?1"
		" AND complete_ns AND p.version > p.sent_version AND source_id NOT NULL",
		DB_INT(hour), DB_INT(MAX_UNSENT_RECORDS));
}

static void note_hour_deletion(struct db *db, int64_t hour)
{
	int64_t records = count_unsent(db, hour);
	if (records == 0)
		return;
	DB_RUN(db,
	       "INSERT INTO expired_unsent (uid, start_ns, records) SELECT uid, start_ns, ?2"
	       " FROM periods AS p JOIN sources AS s ON s.id = source WHERE p.id = ?1"
	       " ON CONFLICT DO UPDATE SET records = records + ?2",
	       DB_INT(hour), DB_INT(records));
	DB_RUN(db, "UPDATE outbox SET expired_records = expired_records + ?", DB_INT(records));
	/* The rest of it goes in later steps, and is neither sent nor counted again. */
	DB_RUN(db,
	       "UPDATE periods SET sent_records = records, sent_version = version,"
	       " sent_change = (SELECT change FROM meta) WHERE id = ?",
	       DB_INT(hour));
}

void outbox_note_deletion(struct store *store, int64_t period, bool hourly)
{
	(hourly ? note_hour_deletion : note_minute_deletion)(&store->db, period);
}

void outbox_note_cleared(struct store *store, int64_t source)
{
	DB_RUN(&store->db,
	       "INSERT INTO cleared_unsent SELECT id, hello_ns, first_ns, end_ns"
	       " FROM sources, outbox WHERE id = ? AND complete_ns",
	       DB_INT(source));
}

/* Marks as unsent some of what the fleet confirmed since since_ns. Returns whether that was all. */
static bool mark_some_unsent(struct db *db, int64_t source, int64_t since_ns, bool lost)
{
	DB_RUN(db,
	       "UPDATE periods SET version = version + 1, sent_version = 0, sent_change = 0,"
	       " unreadable = 0, sent_records = iif(?4, 0, sent_records),"
	       " lacks_minutes = lacks_minutes OR (?4 AND minutes_gone_ns) WHERE id IN (SELECT id"
	       " FROM periods WHERE source = ?1 AND sent_version AND sent_ns >= ?2 LIMIT ?3)",
	       DB_INT(source), DB_INT(since_ns), DB_INT(PERIODS_PER_STEP), DB_INT(lost));
	if (db_changes(db) == PERIODS_PER_STEP)
		return false;
	DB_RUN(db, "UPDATE sources SET sent_version = 0 WHERE id = ? AND sent_ns >= ?",
	       DB_INT(source), DB_INT(since_ns));
	return true;
}

/* Returns whether there was anything to mark. */
static bool resend_step(struct db *db)
{
	int64_t source = DB_VALUE(db, "SELECT max(id) FROM sources"
				      " WHERE id < (SELECT resend_below FROM outbox)");
	if (source) {
		if (mark_some_unsent(db, source, DB_VALUE(db, "SELECT resend_since_ns FROM outbox"),
				     DB_VALUE(db, "SELECT resend_lost FROM outbox")))
			DB_RUN(db, "UPDATE outbox SET resend_below = ?", DB_INT(source));
		return true;
	}
	DB_RUN(db, "UPDATE outbox SET resend_below = 0, resend_lost = 0 WHERE resend_below");
	source = DB_VALUE(db, "SELECT id FROM sources INDEXED BY resent_sources WHERE resend");
	if (source && mark_some_unsent(db, source, 0, false))
		DB_RUN(db, "UPDATE sources SET resend = 0 WHERE id = ?", DB_INT(source));
	return source;
}

int outbox_prepare(struct store *store, bool *more)
{
	assert(store_in_transaction(store));
	DB_RUN(&store->db,
	       "UPDATE outbox SET complete_ns = coalesce(" FIRST_HELLO ", ?) WHERE NOT complete_ns",
	       DB_INT(store->now_ns));
	*more = room_fold_step(store, fold_step);
	for (int steps = 1; !*more && resend_step(&store->db); steps++)
		*more = steps == STEPS_PER_TRANSACTION || store_is_full(store);
	return store_checked(store);
}

int outbox_send_again(struct store *store, uint64_t since_ns, bool lost)
{
	assert(store_in_transaction(store));
	DB_RUN(&store->db,
	       "UPDATE outbox SET told_ns = min(told_ns, ?1), resend_lost = resend_lost OR ?2,"
	       " resend_since_ns = iif(resend_below, min(resend_since_ns, ?1), ?1),"
	       " resend_below = (SELECT coalesce(max(id), 0) + 1 FROM sources)",
	       DB_INT(since_ns), DB_INT(lost));
	return store_checked(store);
}

int outbox_settle(struct store *store, const struct outbox_receipt *receipts, size_t count,
		  uint64_t told_ns, uint64_t complete_ns)
{
	assert(store_in_transaction(store));
	static const char *const statements[] = {
		[OUTBOX_SOURCE] =
			"UPDATE sources SET sent_version = ?2, sent_ns = ?3 WHERE id = ?1",
		[OUTBOX_PERIOD] =
			"UPDATE periods SET sent_version = max(sent_version, ?2), sent_ns = ?3,"
			" sent_change = max(sent_change, ?4), sent_records = max(sent_records, ?5),"
			" unreadable = ?6 WHERE id = ?1",
		[OUTBOX_CLEARED] = "DELETE FROM cleared_unsent WHERE source = ?1",
		[OUTBOX_EXPIRED] = "DELETE FROM expired_unsent WHERE id = ?1 AND records = ?2",
	};
	for (const struct outbox_receipt *receipt = receipts; receipt < receipts + count; receipt++)
		DB_RUN(&store->db, statements[receipt->item], DB_INT(receipt->id),
		       DB_INT(receipt->version), DB_INT(told_ns), DB_INT(receipt->change),
		       DB_INT(receipt->records), DB_INT(receipt->unreadable));
	DB_RUN(&store->db, "UPDATE outbox SET told_ns = ?, complete_ns = iif(?2, ?2, complete_ns)",
	       DB_INT(told_ns), DB_INT(complete_ns));
	return store_checked(store);
}

int outbox_read_facts(struct snapshot *snapshot, struct outbox_facts *facts)
{
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot),
				       "SELECT store_id, change, (SELECT max(id) FROM periods),"
				       " told_ns, iif(complete_ns, complete_ns, " FIRST_HELLO "),"
				       " expired_records FROM meta, outbox");
	while (db_row(snapshot_db(snapshot), query)) {
		struct cursor id = db_blob(snapshot_db(snapshot), query, 0);
		*facts = (struct outbox_facts){XXH3_64bits(id.data, id.remaining),
					       sqlite3_column_int64(query, 1),
					       sqlite3_column_int64(query, 2),
					       db_unsigned(query, 3),
					       db_unsigned(query, 4),
					       db_unsigned(query, 5)};
	}
	return snapshot->db.failure.code;
}

/* A store that is put back from a backup hands its ids out again, but not at the same times. */
static uint64_t source_key(uint64_t node, int64_t source, int64_t hello_ns)
{
	const int64_t parts[] = {source, hello_ns};
	return hello_ns ? XXH3_64bits_withSeed(parts, sizeof(parts), node) : 0;
}

uint64_t outbox_source_key(struct snapshot *snapshot, uint64_t node, int64_t source)
{
	return source_key(node, source,
			  DB_VALUE(snapshot_db(snapshot),
				   "SELECT hello_ns FROM sources WHERE id = ?", DB_INT(source)));
}

int64_t outbox_next_source(struct snapshot *snapshot, int64_t after)
{
	return DB_VALUE(snapshot_db(snapshot),
			"SELECT id FROM sources INDEXED BY unsent_sources"
			" WHERE version > sent_version AND id > ? ORDER BY id LIMIT 1",
			DB_INT(after));
}

int64_t outbox_source_version(struct snapshot *snapshot, int64_t source)
{
	return DB_VALUE(snapshot_db(snapshot), "SELECT version FROM sources WHERE id = ?",
			DB_INT(source));
}

static struct window window_at(sqlite3_stmt *query, int column)
{
	return (struct window){db_unsigned(query, column), db_unsigned(query, column + 1)};
}

int outbox_each_track(struct snapshot *snapshot, int64_t source,
		      int (*visit)(void *context, const struct busy_track *track), void *context)
{
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot),
				       "SELECT device, first_ns, end_ns, left_out_from_ns,"
				       " left_out_until_ns FROM busy_tracks WHERE source = ?",
				       DB_INT(source));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc))
		rc = visit(context,
			   &(struct busy_track){source, db_unsigned(query, 0), window_at(query, 1),
						WINDOW_NONE, window_at(query, 3)});
	return snapshot_result(snapshot, rc);
}

bool outbox_next_period(struct snapshot *snapshot, int64_t after, struct unsent_period *unsent)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		"SELECT id, version, (SELECT change FROM meta), records, source, hourly, start_ns,"
		" first_ns, last_ns + 1, max(0, ?2 - arrival_ns), sent_change, lacks_minutes, damaged,"
		" buffer_full, cupti, over_limit, invalid, unreadable FROM periods"
		" INDEXED BY unsent_periods WHERE version > sent_version AND id > ?1"
		" AND (SELECT source_id NOT NULL FROM sources AS s WHERE s.id = source)"
		" ORDER BY id LIMIT 1",
		DB_INT(after), DB_INT(snapshot_clock_ns(snapshot)));
	if (!db_row(snapshot_db(snapshot), query))
		return false;
	bool hourly = sqlite3_column_int(query, 5);
	uint64_t start_ns = db_unsigned(query, 6);
	*unsent = (struct unsent_period){
		.receipt = {OUTBOX_PERIOD, sqlite3_column_int64(query, 0),
			    sqlite3_column_int64(query, 1), sqlite3_column_int64(query, 2),
			    db_unsigned(query, 3), db_unsigned(query, 13 + LOSS_CAUSE_COUNT)},
		.period = {.source = sqlite3_column_int64(query, 4),
			   .window = {start_ns, start_ns + period_length_ns(hourly)},
			   .occupied = window_at(query, 7),
			   .damaged = db_unsigned(query, 12)},
		.hourly = hourly,
		.age_ns = db_unsigned(query, 9),
		.sent_change = sqlite3_column_int64(query, 10),
		.lacks_minutes = sqlite3_column_int(query, 11),
	};
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		unsent->period.losses[cause] = db_unsigned(query, 13 + cause);
	sqlite3_reset(query);
	return true;
}

static int visit_rollups(struct snapshot *snapshot, sqlite3_stmt *query, unsent_visitor *visit,
			 void *context)
{
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct unsent_rollup rollup = {{sqlite3_column_int64(query, 0),
						sqlite3_column_int64(query, 1),
						sqlite3_column_int64(query, 2)},
					       sqlite3_column_int64(query, 3),
					       sqlite3_column_int64(query, 4),
					       db_blob(snapshot_db(snapshot), query, 5)};
		rc = visit(context, &rollup);
	}
	return snapshot_result(snapshot, rc);
}

int outbox_each_rollup(struct snapshot *snapshot, const struct unsent_period *period,
		       struct rollup_key after, unsent_visitor *visit, void *context)
{
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot),
			 "SELECT kind, name, device, born, change, data FROM rollups"
			 " WHERE period = ? AND change > ? AND (kind, name, device) > (?, ?, ?)"
			 " ORDER BY kind, name, device",
			 DB_INT(period->receipt.id), DB_INT(period->sent_change),
			 DB_INT(after.kind), DB_INT(after.name), DB_INT(after.device));
	return visit_rollups(snapshot, query, visit, context);
}

int outbox_each_busy_rollup(struct snapshot *snapshot, const struct unsent_period *period,
			    unsent_visitor *visit, void *context)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		"SELECT 0, 0, device, 0, change, data FROM busy WHERE period = ? AND change > ?",
		DB_INT(period->receipt.id), DB_INT(period->sent_change));
	return visit_rollups(snapshot, query, visit, context);
}

int outbox_each_note(struct snapshot *snapshot, uint64_t node, enum outbox_item item,
		     int (*visit)(void *context, const struct outbox_note *note), void *context)
{
	const char *sql =
		item == OUTBOX_CLEARED
			? "SELECT source, 0, coalesce(first_ns, ?2), end_ns + 1, 0, hello_ns"
			  " FROM cleared_unsent"
			: "SELECT id, records, start_ns, start_ns + ?1, uid, 0 FROM expired_unsent";
	sqlite3_stmt *query =
		DB_QUERY(snapshot_db(snapshot), sql, DB_INT(HOUR_NS), DB_INT(WINDOW_NONE.from_ns));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct outbox_note note = {{.item = item,
					    .id = sqlite3_column_int64(query, 0),
					    .version = sqlite3_column_int64(query, 1)},
					   window_at(query, 2),
					   (uint32_t)db_unsigned(query, 4),
					   source_key(node, sqlite3_column_int64(query, 0),
						      sqlite3_column_int64(query, 5))};
		rc = visit(context, &note);
	}
	return snapshot_result(snapshot, rc);
}
