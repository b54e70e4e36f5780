/*
 * Keeps the store under max_disk without making batches wait.
 *
 * The pages in use should stay below a limit, which leaves room for several transactions. They can
 * pass it by far: when max_disk is lowered, or when a fold makes a great many rollups. So a batch
 * waits only until they are back at the ceiling, which takes as much deleting as the batches before
 * it have added. The ceiling follows the pages in use down, as the rest is deleted between commits:
 *
 *     ceiling        ---.      .--.
 *                        `--.__|   `--.            a fold raises it by what it adds, and the
 *     limit          - - - - - - - - - `------     next fold waits until that is deleted
 *
 * Files that were set aside get what the store leaves over, so no record is deleted for them.
 */
#include <sys/param.h>

#include "daemon/store/sqlite/schema.h"
#include "daemon/store/write/internal.h"

#define VACUUM_PAGES_PER_STEP 16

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

static uint64_t limit_pages(const struct store *store)
{
	uint64_t budget = file_budget_pages(store);
	return budget - MIN(budget, wal_budget_bytes(store) / 2 / SCHEMA_PAGE_BYTES);
}

/* Returns the pages in use, and lowers the ceiling to them. */
static uint64_t measure(struct store *store, struct pages pages)
{
	uint64_t used = pages.all - pages.free;
	if (!store->db.failure.code)
		store->ceiling_pages = MAX(limit_pages(store), MIN(store->ceiling_pages, used));
	return used;
}

static bool delete_for_room(struct store *store)
{
	return retention_delete_unneeded(store) || eviction_step(store);
}

static bool ceiling_step(struct store *store)
{
	uint64_t used = measure(store, count_pages(store));
	return used > store->ceiling_pages && delete_for_room(store);
}

/* SQLite searches its free pages for each page that it moves, so they are not left to pile up. */
static bool limit_step(struct store *store)
{
	struct pages pages = count_pages(store);
	bool too_long = pages.all > file_budget_pages(store);
	if (measure(store, pages) > limit_pages(store) &&
	    (!too_long || pages.free < VACUUM_PAGES_PER_STEP) && delete_for_room(store))
		return true;
	return too_long && pages.free && shrink_file(store);
}

bool room_make_for_batches(struct store *store)
{
	if (store->retention.max_disk_bytes)
		return retention_run_steps(store, ceiling_step);
	store->ceiling_pages = UINT64_MAX;
	return false;
}

bool room_make(struct store *store)
{
	return store->retention.max_disk_bytes && retention_run_steps(store, limit_step);
}

void room_raise_ceiling(struct store *store)
{
	struct pages pages = count_pages(store);
	store->ceiling_pages = MAX(store->ceiling_pages, pages.all - pages.free);
}

bool room_fold_step(struct store *store, bool (*step)(struct store *store))
{
	if (!store->retention.max_disk_bytes || !fold_pending(store))
		return step(store);
	if (store->ceiling_pages > MAX(store->fold_ceiling_pages, limit_pages(store)) &&
	    room_make(store))
		return true;
	bool more = step(store);
	store->fold_ceiling_pages = store->ceiling_pages;
	room_raise_ceiling(store);
	return more;
}

/* The WAL's budget has room for the next transaction, after which this is asked again. */
uint64_t room_spare_bytes(struct store *store)
{
	if (!store->retention.max_disk_bytes)
		return UINT64_MAX;
	uint64_t budget = file_budget_pages(store);
	return (budget - MIN(budget, count_pages(store).all)) * SCHEMA_PAGE_BYTES;
}

/* Free pages are soon used again, unless much was deleted at once. */
bool room_return_free_pages(struct store *store)
{
	struct pages pages = count_pages(store);
	return pages.free > pages.all / 4 + VACUUM_PAGES_PER_STEP && shrink_file(store);
}
