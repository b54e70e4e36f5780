/*
 * Adds new blocks to the rollups, and moves the two watermarks.
 *
 * The fold takes each block into memory as it is stored, while its records are still decoded. What
 * it has taken is written in two parts, each in one transaction with its watermark:
 *
 *     blocks   ... 7  8  9 10 11 12 13 14 15 16
 *                     ^              ^        ^
 *           folded_block    busy_block        taken_block
 *                     |              |--------|   intervals in memory
 *                     |-----------------------|   statistics in memory
 *
 * Busy time is written at every step, since its intervals take memory for each record. The observer
 * hears of the kernels then too. Statistics take memory and time for each rollup, however few
 * records it gains. So if the rollups are many, they wait for more records, for up to a minute.
 * Queries read the blocks past each watermark, so no answer depends on when this happens.
 *
 * The memory is only a copy of what the blocks say. It is dropped when a transaction that changed
 * it does not commit, and when another daemon has written the file. A step then reads the blocks
 * from the file, as it does after a restart and for those that came while the memory was full.
 */
#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/fold/busy_fold.h"
#include "daemon/store/fold/held.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/clock.h"

/* These bound the memory, and how long batches wait behind one step. */
#define BLOCKS_PER_STEP 256
#define MAX_HELD_MINUTES 512
#define MAX_HELD_BYTES (64U << 20)
/* Names that were never folded before may never come again, so fewer of them are held. */
#define MAX_NEW_NAMES 16384
/* Roughly what a held rollup adds to the WAL when it is written, as a minute and as an hour. */
#define WAL_BYTES_PER_ROLLUP 1024

/* Statistics wait only if they are more rollups than this, with fewer records each than that. */
#define FEW_ROLLUPS 1024
#define ENOUGH_RECORDS_PER_ROLLUP 512
#define MAX_WAIT_NS MINUTE_NS

struct fold {
	struct held held;
	struct busy_fold busy;
	struct name_cache names;
	/* Whether the next three ids are known, and busy_block, which is busy.last_old_block. */
	bool started;
	int64_t folded_block;
	int64_t taken_block;
	int64_t last_folded_name;
	/* By the store's clock, the first of the held statistics were taken at this time. */
	uint64_t held_since_ns;
	/* The present transaction has changed the memory. */
	bool uncommitted;
};

struct fold *fold_new(struct store *store)
{
	struct fold *fold = calloc(1, sizeof(*fold));
	if (fold)
		fold->busy = (struct busy_fold){.store = store, .names = &fold->names};
	return fold;
}

void fold_forget(struct fold *fold)
{
	held_release(&fold->held);
	busy_fold_release(&fold->busy);
	name_cache_release(&fold->names);
	fold->started = fold->uncommitted = false;
}

void fold_free(struct fold *fold)
{
	if (fold)
		fold_forget(fold);
	free(fold);
}

void fold_begin(struct fold *fold)
{
	if (fold->uncommitted)
		fold_forget(fold);
}

void fold_commit(struct fold *fold)
{
	fold->uncommitted = false;
}

/* Call it before the memory is changed. */
static struct fold *start_changing(struct store *store)
{
	struct fold *fold = store->fold;
	fold->uncommitted = true;
	if (!fold->started) {
		fold->folded_block = DB_VALUE(&store->db, "SELECT folded_block FROM meta");
		fold->busy.last_old_block =
			DB_VALUE(&store->db, "SELECT max(busy_block, folded_block) FROM meta");
		fold->taken_block = fold->folded_block;
		fold->last_folded_name =
			DB_VALUE(&store->db, "SELECT max(name) FROM rollups WHERE hourly = 1");
		fold->started = true;
	}
	return fold;
}

static bool has_many_new_names(const struct fold *fold)
{
	return fold->held.last_name - fold->last_folded_name >= MAX_NEW_NAMES;
}

static bool holds_enough(const struct store *store)
{
	const struct held *held = &store->fold->held;
	return held->rollup_count >= wal_budget_bytes(store) / 4 / WAL_BYTES_PER_ROLLUP ||
	       held->bytes >= MAX_HELD_BYTES || HASH_COUNT(held->minutes) >= MAX_HELD_MINUTES ||
	       has_many_new_names(store->fold);
}

/* Tells the observer what the kernels' rollups have gained, or notes that it knows that already. */
static void observe_kernels(struct store *store, bool known)
{
	struct fold *fold = store->fold;
	if (!store->observation.observer)
		return;
	for (struct held_minute *minute = fold->held.minutes; minute; minute = minute->hh.next) {
		for (size_t i = 0; i < minute->count; i++) {
			struct held_rollup *held = minute->rollups[i];
			const struct stats *stats = &held->rollup.stats;
			struct kernel_totals gain = {stats->count - held->observed.launches,
						     stats->total_ns - held->observed.ns};
			held->observed = (struct kernel_totals){stats->count, stats->total_ns};
			if (known || !gain.launches || held->name.kind != KPROF__KIND__KIND_KERNEL)
				continue;
			const struct cached_name *name =
				name_cache_find(&fold->names, store, held->name.id);
			if (name)
				observe_kernel(store, minute->key.source, (uint64_t)held->device,
					       name->hash, name->text, name->class, gain);
		}
	}
}

static void write_busy_time(struct store *store)
{
	struct fold *fold = store->fold;
	observe_kernels(store, fold->taken_block <= fold->busy.last_old_block);
	if (fold->taken_block <= fold->busy.last_old_block)
		return;
	int64_t change = DB_VALUE(&store->db, "SELECT change FROM meta");
	busy_fold_write(&fold->busy, &change);
	fold->busy.last_old_block = fold->taken_block;
	DB_RUN(&store->db, "UPDATE meta SET busy_block = ?, change = ?",
	       DB_INT(fold->busy.last_old_block), DB_INT(change));
}

static void take(struct store *store, int64_t source, int64_t id, const struct block_parts *parts)
{
	struct fold *fold = store->fold;
	if (!fold->held.minutes)
		fold->held_since_ns = store->clock.now_ns;
	for (size_t i = 0; i < parts->count && !store->db.failure.code; i++) {
		struct block_part part = block_parts_get(parts, i);
		held_add_block(&fold->held, store, source, id, &part.block, part.extent);
		if (id > fold->busy.last_old_block && block_family(&part.block) == FAMILY_GPU)
			busy_fold_add(&fold->busy, source, id, &part.block, part.extent);
	}
}

void fold_take(struct store *store, int64_t source, int64_t id, const struct block_parts *parts)
{
	struct fold *fold = start_changing(store);
	if (store->db.failure.code || id != fold->taken_block + 1 || holds_enough(store) ||
	    busy_fold_is_full(&fold->busy))
		return;
	take(store, source, id, parts);
	fold->taken_block = id;
	if (busy_fold_is_full(&fold->busy) && !store_is_full(store))
		write_busy_time(store);
}

struct new_block {
	int64_t id;
	int64_t source;
	uint64_t count;
	uint64_t first_ns;
};

/* Returns false if there is no block after those that are taken. */
static bool find_next_block(struct store *store, struct new_block *next)
{
	sqlite3_stmt *query =
		DB_QUERY(&store->db,
			 "SELECT id, source, count, first_ns FROM blocks WHERE id > ? ORDER BY id",
			 DB_INT(store->fold->taken_block));
	if (!db_row(&store->db, query))
		return false;
	*next = (struct new_block){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
				   db_unsigned(query, 2), db_unsigned(query, 3)};
	sqlite3_reset(query);
	return true;
}

/* Returns whether the block was sound. */
static bool take_stored(struct store *store, const struct new_block *row)
{
	struct fold *fold = store->fold;
	struct block block;
	store->codec.unwanted_columns = CODEC_OPTIONAL_COLUMNS | CODEC_SHAPE_FIELDS;
	int rc = rows_read_block(&store->db, &store->codec, row->id, &block);
	store->codec.unwanted_columns = 0;
	if (rc == -EBADMSG)
		periods_add_damage(store, row->source, row->first_ns, row->count);
	struct block_parts parts = {0};
	if (rc == 0 &&
	    db_check(&store->db, block_parts_init(&parts, &block, block_extent(&block))) == 0)
		take(store, row->source, row->id, &parts);
	fold->taken_block = row->id;
	block_parts_release(&parts);
	block_release(&block);
	return rc == 0;
}

/*
 * Takes a bounded number of blocks from the file. Returns whether their statistics may wait. They
 * may not if they were dropped before, or if damage was noted, which must happen only once.
 */
static bool catch_up(struct store *store)
{
	struct fold *fold = store->fold;
	bool may_wait = true;
	struct new_block next;
	for (int count = 0; count < BLOCKS_PER_STEP && !holds_enough(store) &&
			    (count == 0 || !store_is_full(store)) && find_next_block(store, &next);
	     count++) {
		bool passes_watermark = fold->taken_block <= fold->busy.last_old_block &&
					next.id > fold->busy.last_old_block;
		if (passes_watermark || busy_fold_is_full(&fold->busy))
			write_busy_time(store);
		may_wait &= take_stored(store, &next) && next.id > fold->busy.last_old_block;
	}
	return may_wait;
}

/* Blocks can expire only once they are folded. */
uint64_t fold_max_wait_ns(const struct store *store)
{
	return MIN(store->retention.records_ns ?: MAX_WAIT_NS, MAX_WAIT_NS);
}

static bool statistics_are_due(const struct store *store)
{
	const struct fold *fold = store->fold;
	const struct held *held = &fold->held;
	return held->rollup_count <= FEW_ROLLUPS || holds_enough(store) ||
	       held->record_count >= held->rollup_count * ENOUGH_RECORDS_PER_ROLLUP ||
	       store->clock.now_ns - fold->held_since_ns >= fold_max_wait_ns(store);
}

bool fold_pending(struct store *store)
{
	return DB_VALUE(&store->db,
			"SELECT 1 FROM blocks WHERE id > (SELECT folded_block FROM meta)");
}

static void write_statistics(struct store *store)
{
	struct fold *fold = store->fold;
	struct db *db = &store->db;
	int64_t change = DB_VALUE(db, "SELECT change FROM meta");
	if (has_many_new_names(fold))
		name_cache_release(&fold->names);
	held_write(&fold->held, store, &change);
	DB_RUN(db, "UPDATE meta SET folded_block = ?, change = ?", DB_INT(fold->taken_block),
	       DB_INT(change));
	if (!fold_pending(store))
		merge_small_blocks(store, fold->folded_block);
	/* Merging moves the watermark too. */
	fold->started = false;
}

static bool step(struct store *store, bool may_wait)
{
	assert(store_in_transaction(store));
	if (!fold_pending(store))
		return false;
	start_changing(store);
	may_wait &= catch_up(store);
	write_busy_time(store);
	if (may_wait && !statistics_are_due(store))
		return find_next_block(store, &(struct new_block){0});
	write_statistics(store);
	return fold_pending(store);
}

bool fold_step(struct store *store)
{
	return step(store, false);
}

bool fold_step_when_due(struct store *store)
{
	return step(store, true);
}
