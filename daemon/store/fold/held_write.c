/*
 * Adds the rollups in memory to the stored ones. The minutes of an hour are first added up in
 * memory, so that each stored rollup is written once.
 */
#include <errno.h>

#include "daemon/store/fold/held.h"
#include "proto/util/clock.h"

/* The period that is being written. */
struct target {
	struct store *store;
	int64_t *change;
	int64_t source;
	bool hourly;
	int64_t period;
	uint64_t start_ns;
	bool has_rollups;
};

/* Returns the bytes that the stored rollup takes, or 0 if there is none. */
static int64_t read_stored(const struct target *target, const struct held_rollup *held,
			   struct rollup *rollup)
{
	struct db *db = &target->store->db;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT data FROM rollups WHERE period = ? AND kind = ? AND name = ? AND device = ?",
		DB_INT(target->period), DB_INT(held->name.kind), DB_INT(held->name.id),
		DB_INT(held->device));
	if (!db_row(db, query))
		return 0;
	struct cursor encoded = db_blob(db, query, 0);
	int rc = rollup_decode(encoded, target->start_ns, rollup);
	sqlite3_reset(query);
	if (rc == -EBADMSG) {
		rollup_release(rollup);
		periods_add_damage(target->store, target->source, held->rollup.extent.first_ns, 1);
	} else {
		db_check(db, rc);
	}
	return ROLLUP_ROW_BYTES + (int64_t)encoded.remaining;
}

/* Returns by how many bytes the period has grown. */
static int64_t write_rollup(const struct target *target, const struct held_rollup *held)
{
	struct db *db = &target->store->db;
	struct buffer *encoded = &target->store->encoded;
	struct rollup stored = ROLLUP_EMPTY;
	int64_t bytes_before = target->has_rollups ? read_stored(target, held, &stored) : 0;
	if (bytes_before && !db->failure.code)
		db_check(db, rollup_merge(&stored, &held->rollup));
	if (!db->failure.code)
		db_check(db, rollup_encode(bytes_before ? &stored : &held->rollup, target->start_ns,
					   encoded));
	rollup_release(&stored);
	/* OR FAIL spares SQLite a journal for the statement. An error ends the transaction anyway.
	 */
	DB_RUN(db,
	       bytes_before ? "UPDATE OR FAIL rollups SET change = ?5, data = ?6"
			      " WHERE period = ?1 AND kind = ?2 AND name = ?3 AND device = ?4"
			    : "INSERT OR FAIL INTO rollups VALUES (?, ?, ?, ?, ?7, ?5, ?5, ?6)",
	       DB_INT(target->period), DB_INT(held->name.kind), DB_INT(held->name.id),
	       DB_INT(held->device), DB_INT(++*target->change),
	       DB_BLOB(encoded->data, encoded->length), DB_INT(target->hourly));
	return ROLLUP_ROW_BYTES + (int64_t)encoded->length - bytes_before;
}

static int compare(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

/* This is the order of the table, so each of its pages is visited once. */
static int by_stored_key(const void *left, const void *right)
{
	const struct held_rollup *a = *(struct held_rollup *const *)left;
	const struct held_rollup *b = *(struct held_rollup *const *)right;
	if (a->name.kind != b->name.kind)
		return compare(a->name.kind, b->name.kind);
	return compare(a->name.id, b->name.id) ?: compare(a->device, b->device);
}

static int by_source_and_start(const struct held_minute *a, const struct held_minute *b)
{
	return compare(a->key.source, b->key.source)
		       ?: compare((int64_t)a->key.start_ns, (int64_t)b->key.start_ns);
}

/* Writes the minute's rollups to its own period, or to that of its hour. */
static void write_period(struct store *store, int64_t *change, struct held_minute *minute,
			 bool hourly)
{
	struct db *db = &store->db;
	if (db->failure.code)
		return;
	qsort(minute->rollups, minute->count, sizeof(struct held_rollup *), by_stored_key);
	struct extent extent = EXTENT_EMPTY;
	uint64_t records = 0;
	for (size_t i = 0; i < minute->count; i++) {
		const struct held_rollup *held = minute->rollups[i];
		extent_merge(&extent, held->rollup.extent);
		if (kind_is_in(held->name.kind, KINDS_TRACED))
			records += held->rollup.stats.count;
	}

	uint64_t time_ns = minute->key.start_ns;
	struct target target = {
		.store = store,
		.change = change,
		.source = minute->key.source,
		.hourly = hourly,
		.period = periods_touch(store, minute->key.source, hourly, time_ns, extent),
		.start_ns = time_ns - time_ns % period_length_ns(hourly),
	};
	target.has_rollups =
		DB_VALUE(db, "SELECT 1 FROM rollups WHERE period = ?", DB_INT(target.period));
	int64_t bytes = 0;
	for (size_t i = 0; i < minute->count; i++)
		bytes += write_rollup(&target, minute->rollups[i]);
	DB_RUN(db, "UPDATE periods SET records = records + ?, bytes = bytes + ? WHERE id = ?",
	       DB_INT(records), DB_INT(bytes), DB_INT(target.period));
}

static int join_minutes(struct held_minute *into, const struct held_minute *from)
{
	for (size_t i = 0; i < from->count; i++) {
		const struct held_rollup *held = from->rollups[i];
		struct held_rollup *sum = held_minute_find(into, held->name, held->device);
		if (!sum || rollup_merge(&sum->rollup, &held->rollup) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool in_same_hour(const struct held_minute *a, const struct held_minute *b)
{
	return a->key.source == b->key.source &&
	       a->key.start_ns / HOUR_NS == b->key.start_ns / HOUR_NS;
}

void held_write(struct held *held, struct store *store, int64_t *change)
{
	HASH_SORT(held->minutes, by_source_and_start);
	for (struct held_minute *first = held->minutes; first;) {
		write_period(store, change, first, false);
		struct held_minute *minute = first->hh.next;
		for (; minute && in_same_hour(first, minute); minute = minute->hh.next) {
			write_period(store, change, minute, false);
			db_check(&store->db, join_minutes(first, minute));
		}
		write_period(store, change, first, true);
		first = minute;
	}
	held_release(held);
}
