/*
 * Keeps the WAL within its share of max_disk. Of that budget, a half may be there when a
 * transaction starts, a sixteenth can be in the cache and a sixteenth already written when the
 * transaction counts as full; the rest is for the piece of work that made it so.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/sqlite/schema.h"
#include "daemon/store/write/internal.h"

#define MAX_BUDGET_BYTES (UINT64_C(512) << 20)
#define MAX_CACHE_BYTES (UINT64_C(4) << 20)
#define MAX_CHECKPOINT_BYTES (UINT64_C(8) << 20)
#define FRAME_BYTES (SCHEMA_PAGE_BYTES + 24)
/* Long enough for kprof's own queries to see the limit and stop. */
#define READER_WAIT_MS 1000

uint64_t wal_budget_bytes(const struct store *store)
{
	uint64_t max_disk = store->retention.max_disk_bytes;
	return max_disk ? MIN(max_disk / 4, MAX_BUDGET_BYTES) : MAX_BUDGET_BYTES;
}

uint64_t wal_limit_bytes(const struct store *store)
{
	return store->retention.max_disk_bytes ? wal_budget_bytes(store) / 2 : 0;
}

static uint64_t checkpoint_bytes(const struct store *store)
{
	return MIN(wal_budget_bytes(store) / 8, MAX_CHECKPOINT_BYTES);
}

void wal_configure(struct store *store)
{
	db_script(&store->db,
		  "PRAGMA cache_size = %lu; PRAGMA wal_autocheckpoint = %lu;"
		  " PRAGMA journal_size_limit = %lu",
		  MIN(wal_budget_bytes(store) / 16, MAX_CACHE_BYTES) / SCHEMA_PAGE_BYTES,
		  checkpoint_bytes(store) / FRAME_BYTES, 2 * checkpoint_bytes(store));
}

int wal_keep_short(struct store *store)
{
	struct db *db = &store->db;
	uint64_t limit = wal_limit_bytes(store);
	if (limit == 0 || file_wal_bytes(store->file) <= limit)
		return db->failure.code;

	sqlite3_busy_timeout(db->handle, READER_WAIT_MS);
	bool blocked = DB_VALUE(db, "PRAGMA wal_checkpoint(TRUNCATE)");
	sqlite3_busy_timeout(db->handle, DB_BUSY_TIMEOUT_MS);
	if (blocked)
		failure_set(&db->failure, -EBUSY,
			    "another program holds a read transaction open,"
			    " and the WAL may not grow further under max_disk");
	return db->failure.code;
}
