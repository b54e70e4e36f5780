/* Deletes what was cleared and what is too old. */
#include <assert.h>

#include "daemon/store/write/internal.h"

/* Bounds how long batches wait behind one transaction. */
#define STEPS_PER_TRANSACTION 512
#define SOURCES_PER_STEP 32

/* Each step deletes a little, and says whether it found anything. */

static bool delete_oldest_block(struct store *store, int64_t before_ns)
{
	int64_t id =
		DB_VALUE(&store->db,
			 "SELECT id FROM (SELECT id, arrival_ns FROM blocks ORDER BY id LIMIT 1)"
			 " WHERE arrival_ns < ? AND id <= (SELECT folded_block FROM meta)",
			 DB_INT(before_ns));
	if (id) {
		steps_find_in_block(store, id);
		blocks_delete(store, id);
	}
	return id;
}

static bool delete_oldest_period(struct store *store, bool hourly, int64_t before_ns)
{
	int64_t id = DB_VALUE(&store->db,
			      "SELECT id FROM periods WHERE hourly = ? AND arrival_ns < ?"
			      " ORDER BY arrival_ns, id LIMIT 1",
			      DB_INT(hourly), DB_INT(before_ns));
	/* The new blocks may renew the hour's age. */
	if (id && hourly && fold_pending(store))
		fold_step(store);
	else if (id)
		periods_delete_step(store, id);
	return id;
}

/*
 * Names can go only once all blocks are folded. Numbered ranges leave some with each block, so they
 * wait, or else the statistics of many names would be written every few seconds.
 */
static bool delete_names_of_gone_blocks(struct store *store)
{
	struct db *db = &store->db;
	int64_t id = DB_VALUE(db,
			      "SELECT id FROM names WHERE last_block NOT NULL"
			      " AND last_block < coalesce((SELECT min(id) FROM blocks), ?) LIMIT 1",
			      DB_INT(INT64_MAX));
	if (!id) {
		store->names_wait_until_ns = store->clock.now_ns + fold_max_wait_ns(store);
	} else if (!fold_pending(store)) {
		DB_RUN(db, "UPDATE names SET last_block = NULL WHERE id = ?", DB_INT(id));
		names_delete_if_unused(store, id);
	} else if (store->clock.now_ns >= store->names_wait_until_ns) {
		fold_step(store);
	} else {
		return false;
	}
	return id;
}

bool retention_delete_empty_sources(struct store *store, int64_t uid, int64_t before_ns)
{
	DB_RUN(&store->db,
	       "DELETE FROM sources WHERE id IN (SELECT id FROM sources AS s"
	       " INDEXED BY empty_sources WHERE bare AND arrival_ns < ?"
	       " AND connection IS NULL AND NOT EXISTS (SELECT 1 FROM periods"
	       " WHERE source = s.id) AND NOT EXISTS (SELECT 1 FROM blocks WHERE source = s.id)"
	       " AND ? IN (uid, -1) LIMIT ?)",
	       DB_INT(before_ns), DB_INT(uid), DB_INT(SOURCES_PER_STEP));
	return db_changes(&store->db);
}

static bool delete_cleared(struct store *store)
{
	struct db *db = &store->db;
	int64_t source = DB_VALUE(db, "SELECT id FROM sources WHERE source_id IS NULL");
	if (source == 0)
		return false;
	store->names_wait_until_ns = 0;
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
	uint64_t now_ns = store->clock.now_ns;
	return keep_ns && keep_ns < now_ns ? (int64_t)(now_ns - keep_ns) : 0;
}

static bool delete_expired(struct store *store)
{
	const struct retention *keep = &store->retention;
	return delete_oldest_block(store, cutoff_ns(store, keep->records_ns)) ||
	       delete_oldest_period(store, false, cutoff_ns(store, keep->minutes_ns)) ||
	       delete_oldest_period(store, true, cutoff_ns(store, keep->hours_ns)) ||
	       retention_delete_empty_sources(store, ANY_USER,
					      cutoff_ns(store, keep->minutes_ns)) ||
	       retention_delete_empty_sources(store, ANY_USER, cutoff_ns(store, keep->hours_ns)) ||
	       delete_names_of_gone_blocks(store);
}

bool retention_delete_unneeded(struct store *store)
{
	return delete_cleared(store) ||
	       (!fold_pending(store) && delete_names_of_gone_blocks(store));
}

static bool expiry_step(struct store *store)
{
	return delete_cleared(store) || delete_expired(store) || room_return_free_pages(store) ||
	       blocks_narrow_scans(store);
}

bool retention_run_steps(struct store *store, bool (*step)(struct store *store))
{
	assert(store_in_transaction(store));
	int steps = 0;
	while (steps < STEPS_PER_TRANSACTION && !store_is_full(store) && step(store))
		steps++;
	return steps > 0;
}

bool retention_step(struct store *store)
{
	bool more = room_make(store) || retention_run_steps(store, expiry_step);
	/* Some steps have to fold first. */
	if (more)
		room_raise_ceiling(store);
	/* Counting goes on beside the rest, since a full store always has something to delete. */
	if (store->retention.max_disk_bytes)
		more |= retention_run_steps(store, eviction_count_step);
	return more;
}
