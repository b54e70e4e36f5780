/* Creates, updates and deletes the minutes and hours that hold a source's rollups and losses. */
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* A period can have any number of rollups, and a transaction must stay small. */
#define ROLLUPS_PER_STEP 64
/* Counts come from clients. They stop here, where a sum of two still fits. */
#define MAX_COUNT (INT64_MAX / 2)

uint64_t period_length_ns(bool hourly)
{
	return hourly ? HOUR_NS : MINUTE_NS;
}

int64_t periods_touch(struct store *store, int64_t source, bool hourly, uint64_t time_ns,
		      struct extent extent)
{
	struct db *db = &store->db;
	uint64_t start_ns = time_ns - time_ns % period_length_ns(hourly);
	int64_t id = DB_VALUE(
		db, "SELECT id FROM periods WHERE source = ? AND hourly = ? AND start_ns = ?",
		DB_INT(source), DB_INT(hourly), DB_INT(start_ns));
	if (id == 0) {
		DB_RUN(db,
		       "INSERT INTO periods (source, hourly, start_ns, arrival_ns, bytes)"
		       " VALUES (?, ?, ?, ?, ?)",
		       DB_INT(source), DB_INT(hourly), DB_INT(start_ns),
		       DB_INT(store->clock.now_ns), DB_INT(PERIOD_ROW_BYTES));
		id = sqlite3_last_insert_rowid(db->handle);
		/* It stays as long as this hour, so the search for empty sources can pass it over.
		 */
		if (hourly)
			DB_RUN(db, "UPDATE sources SET bare = 0 WHERE id = ? AND bare",
			       DB_INT(source));
	}
	/* Arrivals usually rise, but those of version 1 may lie ahead of the store's clock. */
	DB_RUN(db,
	       "UPDATE user_searches SET arrival_ns = ?1, period = ?2"
	       " WHERE (arrival_ns, period) > (?1, ?2)",
	       DB_INT(store->clock.now_ns), DB_INT(id));
	bool known = extent.first_ns <= extent.last_ns;
	DB_RUN(db,
	       "UPDATE periods SET arrival_ns = ?2, version = version + 1,"
	       " first_ns = coalesce(min(first_ns, ?3), first_ns, ?3),"
	       " last_ns = coalesce(max(last_ns, ?4), last_ns, ?4) WHERE id = ?1",
	       DB_INT(id), DB_INT(store->clock.now_ns), DB_OPTIONAL(known, extent.first_ns),
	       DB_OPTIONAL(known, extent.last_ns));
	return id;
}

#define ADD_TO(column) "UPDATE periods SET " column " = min(" column " + ?1, ?2) WHERE id = ?3"

static void add_count(struct store *store, int64_t source, uint64_t time_ns, const char *sql,
		      uint64_t count)
{
	for (int hourly = 0; count && hourly <= 1; hourly++) {
		int64_t id = periods_touch(store, source, hourly, time_ns, EXTENT_EMPTY);
		DB_RUN(&store->db, sql, DB_INT(count < MAX_COUNT ? count : MAX_COUNT),
		       DB_INT(MAX_COUNT), DB_INT(id));
	}
}

void periods_add_loss(struct store *store, int64_t source, uint64_t time_ns, Kprof__LossCause cause,
		      uint64_t count)
{
	static const char *const statements[LOSS_CAUSE_COUNT] = {
		[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL] = ADD_TO("buffer_full"),
		[KPROF__LOSS_CAUSE__LOSS_CUPTI] = ADD_TO("cupti"),
		[KPROF__LOSS_CAUSE__LOSS_LIMIT] = ADD_TO("over_limit"),
		[KPROF__LOSS_CAUSE__LOSS_INVALID] = ADD_TO("invalid"),
	};
	add_count(store, source, time_ns, statements[cause], count);
}

void periods_add_damage(struct store *store, int64_t source, uint64_t time_ns, uint64_t count)
{
	add_count(store, source, time_ns, ADD_TO("damaged"), count);
}

struct period_row {
	int64_t id;
	int64_t source;
	bool hourly;
	uint64_t start_ns;
	uint64_t end_ns;
};

/* Returns whether the period has no rollups left. */
static bool delete_some_rollups(struct store *store, const struct period_row *period)
{
	struct db *db = &store->db;
	outbox_note_deletion(store, period->id, period->hourly);
	int64_t names[ROLLUPS_PER_STEP];
	size_t count = 0;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "DELETE FROM rollups WHERE period = ?1"
			 " AND (kind, name, device) IN (SELECT kind, name, device FROM rollups"
			 " WHERE period = ?1 LIMIT ?2) RETURNING name",
			 DB_INT(period->id), DB_INT(ROLLUPS_PER_STEP));
	while (db_row(db, query))
		names[count++] = sqlite3_column_int64(query, 0);
	for (size_t i = 0; period->hourly && i < count; i++)
		names_delete_if_unused(store, names[i]);
	return count < ROLLUPS_PER_STEP;
}

static void delete_minute_step(struct store *store, const struct period_row *minute)
{
	/* Noted first, so that no query takes half a minute for a whole one. */
	DB_RUN(&store->db,
	       "UPDATE periods SET minutes_gone_ns = ?3"
	       " WHERE source = ?1 AND hourly = 1 AND start_ns = ?2 AND minutes_gone_ns < ?3",
	       DB_INT(minute->source), DB_INT(minute->start_ns - minute->start_ns % HOUR_NS),
	       DB_INT(minute->end_ns));
	if (delete_some_rollups(store, minute))
		DB_RUN(&store->db, "DELETE FROM periods WHERE id = ?", DB_INT(minute->id));
}

static void delete_hour_row(struct store *store, const struct period_row *hour)
{
	struct db *db = &store->db;
	DB_RUN(db, "DELETE FROM periods WHERE id = ?", DB_INT(hour->id));
	DB_RUN(db, "DELETE FROM gaps WHERE source = ?1 AND to_ns >= ?2 AND to_ns < ?3",
	       DB_INT(hour->source), DB_INT(hour->start_ns), DB_INT(hour->end_ns));
	DB_RUN(db, "DELETE FROM spans WHERE source = ?1 AND from_ns >= ?2 AND from_ns < ?3",
	       DB_INT(hour->source), DB_INT(hour->start_ns), DB_INT(hour->end_ns));
	DB_RUN(db,
	       "UPDATE sources SET bare = 1 WHERE id = ?1"
	       " AND NOT EXISTS (SELECT 1 FROM periods WHERE source = ?1)"
	       " AND NOT EXISTS (SELECT 1 FROM blocks WHERE source = ?1)",
	       DB_INT(hour->source));
	if (!db_changes(db))
		return;
	expired_note_source(store, hour->source);
	DB_RUN(db, "DELETE FROM sources WHERE id = ? AND connection IS NULL", DB_INT(hour->source));
}

static bool read_period(struct store *store, int64_t id, struct period_row *period)
{
	sqlite3_stmt *query =
		DB_QUERY(&store->db, "SELECT source, hourly, start_ns FROM periods WHERE id = ?",
			 DB_INT(id));
	if (!db_row(&store->db, query))
		return false;
	*period = (struct period_row){id, sqlite3_column_int64(query, 0),
				      sqlite3_column_int(query, 1), db_unsigned(query, 2), 0};
	period->end_ns = period->start_ns + period_length_ns(period->hourly);
	sqlite3_reset(query);
	return true;
}

static void delete_hour_step(struct store *store, const struct period_row *hour)
{
	struct db *db = &store->db;
	int64_t block = DB_VALUE(
		db,
		"SELECT id FROM blocks INDEXED BY blocks_by_source WHERE source = ?"
		" AND last_ns >= ? AND first_ns < ? AND id <= (SELECT folded_block FROM meta)",
		DB_INT(hour->source), DB_INT(hour->start_ns), DB_INT(hour->end_ns));
	if (block) {
		blocks_delete(store, block);
		return;
	}
	struct period_row minute;
	int64_t minute_id =
		DB_VALUE(db,
			 "SELECT id FROM periods WHERE source = ? AND hourly = 0 AND start_ns >= ?"
			 " AND start_ns < ?",
			 DB_INT(hour->source), DB_INT(hour->start_ns), DB_INT(hour->end_ns));
	if (minute_id && read_period(store, minute_id, &minute)) {
		delete_minute_step(store, &minute);
		return;
	}
	expired_note_hour(store, hour->id);
	if (delete_some_rollups(store, hour))
		delete_hour_row(store, hour);
	else
		DB_RUN(db, "UPDATE periods SET expiring = 1 WHERE id = ? AND NOT expiring",
		       DB_INT(hour->id));
}

void periods_delete_step(struct store *store, int64_t id)
{
	struct period_row period;
	if (!read_period(store, id, &period))
		return;
	if (period.hourly)
		delete_hour_step(store, &period);
	else
		delete_minute_step(store, &period);
}
