/* Deletes what was cleared, what is too old, and what does not fit under max_disk. */
#include <assert.h>

#include "daemon/store/sqlite/schema.h"
#include "daemon/store/write/internal.h"

/* Bounds how long batches wait behind one transaction. */
#define STEPS_PER_TRANSACTION 512
#define SOURCES_PER_STEP 32
#define VACUUM_PAGES_PER_STEP 16
#define ANY_AGE INT64_MAX

/* Each step deletes a little, and says whether it found anything. */

static bool delete_oldest_block(struct store *store, int64_t before_ns)
{
	int64_t id =
		DB_VALUE(&store->db,
			 "SELECT id FROM (SELECT id, arrival_ns FROM blocks ORDER BY id LIMIT 1)"
			 " WHERE arrival_ns < ? AND id <= (SELECT folded_block FROM meta)",
			 DB_INT(before_ns));
	if (id)
		blocks_delete(store, id);
	return id;
}

static bool delete_oldest_period(struct store *store, bool hourly, int64_t before_ns)
{
	int64_t id = DB_VALUE(&store->db,
			      "SELECT id FROM periods WHERE hourly = ? AND arrival_ns < ?"
			      " ORDER BY arrival_ns, id LIMIT 1",
			      DB_INT(hourly), DB_INT(before_ns));
	/* A name looks unused until the blocks that hold it are folded. */
	if (id && hourly && fold_pending(store))
		fold_step(store);
	else if (id)
		periods_delete_step(store, id);
	return id;
}

static bool delete_names_of_gone_blocks(struct store *store)
{
	struct db *db = &store->db;
	int64_t id = DB_VALUE(db,
			      "SELECT id FROM names WHERE last_block NOT NULL"
			      " AND last_block < coalesce((SELECT min(id) FROM blocks), ?) LIMIT 1",
			      DB_INT(INT64_MAX));
	if (id && fold_pending(store)) {
		fold_step(store);
	} else if (id) {
		DB_RUN(db, "UPDATE names SET last_block = NULL WHERE id = ?", DB_INT(id));
		names_delete_if_unused(store, id);
	}
	return id;
}

/* Sources go with their last hour. This is for those that had none, or were connected then. */
static bool delete_empty_sources(struct store *store, int64_t before_ns)
{
	DB_RUN(&store->db,
	       "DELETE FROM sources WHERE id IN (SELECT id FROM sources AS s"
	       " INDEXED BY empty_sources WHERE bare AND arrival_ns < ?"
	       " AND connection IS NULL AND NOT EXISTS (SELECT 1 FROM periods"
	       " WHERE source = s.id) LIMIT ?)",
	       DB_INT(before_ns), DB_INT(SOURCES_PER_STEP));
	return db_changes(&store->db);
}

static bool delete_cleared(struct store *store)
{
	struct db *db = &store->db;
	int64_t source = DB_VALUE(db, "SELECT id FROM sources WHERE source_id IS NULL");
	if (source == 0)
		return false;
	if (fold_pending(store)) {
		fold_step(store);
		return true;
	}
	DB_RUN(db, "DELETE FROM blocks WHERE id = (SELECT id FROM blocks WHERE source = ?)",
	       DB_INT(source));
	if (db_changes(db))
		return true;
	int64_t period = DB_VALUE(db, "SELECT id FROM periods WHERE source = ?", DB_INT(source));
	if (period)
		periods_delete_step(store, period);
	else
		DB_RUN(db, "DELETE FROM sources WHERE id = ?", DB_INT(source));
	return true;
}

static int64_t cutoff_ns(const struct store *store, uint64_t keep_ns)
{
	return keep_ns && keep_ns < store->now_ns ? (int64_t)(store->now_ns - keep_ns) : 0;
}

static bool delete_expired(struct store *store)
{
	const struct retention *keep = &store->retention;
	return delete_oldest_block(store, cutoff_ns(store, keep->records_ns)) ||
	       delete_oldest_period(store, false, cutoff_ns(store, keep->minutes_ns)) ||
	       delete_oldest_period(store, true, cutoff_ns(store, keep->hours_ns)) ||
	       delete_empty_sources(store, cutoff_ns(store, keep->minutes_ns)) ||
	       delete_empty_sources(store, cutoff_ns(store, keep->hours_ns)) ||
	       delete_names_of_gone_blocks(store);
}

static bool delete_for_room(struct store *store)
{
	if (delete_cleared(store) || delete_names_of_gone_blocks(store) ||
	    delete_oldest_block(store, ANY_AGE))
		return true;
	if (fold_pending(store)) {
		fold_step(store);
		return true;
	}
	return delete_oldest_period(store, false, ANY_AGE) ||
	       delete_empty_sources(store, ANY_AGE) || delete_oldest_period(store, true, ANY_AGE);
}

struct pages {
	uint64_t all;
	uint64_t free;
};

static struct pages count_pages(struct store *store)
{
	return (struct pages){(uint64_t)DB_VALUE(&store->db, "PRAGMA page_count"),
			      (uint64_t)DB_VALUE(&store->db, "PRAGMA freelist_count")};
}

static bool shrink_file(struct store *store)
{
	return db_script(&store->db, "PRAGMA incremental_vacuum(%d)", VACUUM_PAGES_PER_STEP) == 0;
}

/* The WAL's index takes 32 KiB for every 4,096 pages of the WAL. */
static uint64_t file_budget_pages(const struct store *store)
{
	uint64_t wal_bytes = wal_budget_bytes(store);
	uint64_t index_bytes = wal_bytes / 512 + 65536;
	return (store->retention.max_disk_bytes - wal_bytes - index_bytes) / SCHEMA_PAGE_BYTES;
}

static bool room_step(struct store *store)
{
	struct pages pages = count_pages(store);
	uint64_t budget = file_budget_pages(store);
	uint64_t transaction = wal_budget_bytes(store) / 2 / SCHEMA_PAGE_BYTES;
	if (pages.all - pages.free + transaction > budget && delete_for_room(store))
		return true;
	return pages.all > budget && pages.free && shrink_file(store);
}

/* Free pages are soon used again, unless much was deleted at once. */
static bool expiry_step(struct store *store)
{
	if (delete_cleared(store) || delete_expired(store))
		return true;
	struct pages pages = count_pages(store);
	return pages.free > pages.all / 4 + VACUUM_PAGES_PER_STEP && shrink_file(store);
}

static bool run_steps(struct store *store, bool (*step)(struct store *store))
{
	assert(store_in_transaction(store));
	int steps = 0;
	while (steps < STEPS_PER_TRANSACTION && !store_is_full(store) && step(store))
		steps++;
	return steps > 0;
}

bool retention_make_room(struct store *store)
{
	return store->retention.max_disk_bytes && run_steps(store, room_step);
}

bool retention_step(struct store *store)
{
	return run_steps(store, expiry_step);
}
