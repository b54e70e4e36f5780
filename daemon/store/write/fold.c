/* Adds the blocks past the watermark to the rollups, and moves the watermark. */
#include <assert.h>
#include <errno.h>

#include "daemon/store/format/rollup.h"
#include "daemon/store/sqlite/rows.h"
#include "daemon/store/write/busy_fold.h"
#include "daemon/store/write/internal.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* Bounds how long batches wait behind one step. */
#define BLOCKS_PER_STEP 256
#define MINUTES_PER_STEP 512
#define MAX_HELD_ROLLUPS 8192
/* Roughly what a held rollup adds to the WAL when it is written, as a minute and as an hour. */
#define WAL_BYTES_PER_ROLLUP 1024

struct held_key {
	int64_t source;
	uint64_t minute_ns;
	int64_t kind;
	int64_t name;
	int64_t device;
};

struct held {
	struct held_key key;
	struct rollup rollup;
	UT_hash_handle hh;
};

struct fold {
	struct store *store;
	struct held *held;
	int64_t change;
	/* This many minutes have been written. */
	size_t minutes;
	struct busy_fold busy;
};

static void held_free(struct held *held)
{
	rollup_release(&held->rollup);
	free(held);
}

/* Returns the bytes that the stored rollup takes, or 0 if there is none. */
static int64_t read_stored(struct store *store, int64_t period, uint64_t start_ns,
			   const struct held_key *key, struct rollup *rollup)
{
	struct db *db = &store->db;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT data FROM rollups WHERE period = ? AND kind = ? AND name = ?"
			 " AND device = ?",
			 DB_INT(period), DB_INT(key->kind), DB_INT(key->name), DB_INT(key->device));
	if (!db_row(db, query))
		return 0;
	struct cursor encoded = db_blob(db, query, 0);
	int rc = rollup_decode(encoded, start_ns, rollup);
	sqlite3_reset(query);
	if (rc == -EBADMSG) {
		rollup_release(rollup);
		periods_add_damage(store, key->source, key->minute_ns, 1);
	} else {
		db_check(db, rc);
	}
	return ROLLUP_ROW_BYTES + (int64_t)encoded.remaining;
}

/* Returns by how many bytes the period has grown. */
static int64_t write_rollup(struct fold *fold, int64_t period, bool hourly, const struct held *held)
{
	struct store *store = fold->store;
	struct db *db = &store->db;
	const struct held_key *key = &held->key;
	uint64_t start_ns = key->minute_ns - key->minute_ns % period_length_ns(hourly);
	struct rollup rollup = ROLLUP_EMPTY;
	int64_t bytes_before = read_stored(store, period, start_ns, key, &rollup);
	if (!db->failure.code && db_check(db, rollup_merge(&rollup, &held->rollup)) == 0)
		db_check(db, rollup_encode(&rollup, start_ns, &store->encoded));
	rollup_release(&rollup);
	DB_RUN(db,
	       "INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?6, ?6, ?7)"
	       " ON CONFLICT DO UPDATE SET change = excluded.change, data = excluded.data",
	       DB_INT(period), DB_INT(key->kind), DB_INT(key->name), DB_INT(key->device),
	       DB_INT(hourly), DB_INT(++fold->change),
	       DB_BLOB(store->encoded.data, store->encoded.length));
	return ROLLUP_ROW_BYTES + (int64_t)store->encoded.length - bytes_before;
}

static int compare_held(const struct held *a, const struct held *b)
{
	const int64_t left[] = {a->key.source, (int64_t)a->key.minute_ns, a->key.kind, a->key.name};
	const int64_t right[] = {b->key.source, (int64_t)b->key.minute_ns, b->key.kind,
				 b->key.name};
	for (size_t i = 0; i < ARRAY_LENGTH(left); i++)
		if (left[i] != right[i])
			return left[i] < right[i] ? -1 : 1;
	return 0;
}

/* Writes the run that shares the source and minute of `first`, and returns what follows it. */
static struct held *write_minute(struct fold *fold, struct held *first)
{
	const struct held_key *key = &first->key;
	struct extent extent = EXTENT_EMPTY;
	uint64_t records = 0;
	struct held *end = first;
	for (; end && end->key.source == key->source && end->key.minute_ns == key->minute_ns;
	     end = end->hh.next) {
		extent_merge(&extent, end->rollup.extent);
		if (kind_is_in(end->key.kind, KINDS_TRACED))
			records += end->rollup.stats.count;
	}

	for (int hourly = 0; hourly <= 1; hourly++) {
		int64_t period =
			periods_touch(fold->store, key->source, hourly, key->minute_ns, extent);
		int64_t bytes = 0;
		for (struct held *held = first; held != end; held = held->hh.next)
			bytes += write_rollup(fold, period, hourly, held);
		DB_RUN(&fold->store->db,
		       "UPDATE periods SET records = records + ?, bytes = bytes + ? WHERE id = ?",
		       DB_INT(records), DB_INT(bytes), DB_INT(period));
	}
	return end;
}

static void write_held(struct fold *fold)
{
	HASH_SORT(fold->held, compare_held);
	for (const struct held *held = fold->held; held; held = held->hh.next) {
		const struct stats *stats = &held->rollup.stats;
		if (held->key.kind == KPROF__KIND__KIND_KERNEL)
			observe_kernel(fold->store, held->key.source, (uint64_t)held->key.device,
				       held->key.name,
				       (struct kernel_totals){stats->count, stats->total_ns});
		else if (held->key.kind == KPROF__KIND__KIND_STEP)
			observe_steps(fold->store, held->key.source, (uint64_t)held->key.device,
				      stats);
	}
	for (struct held *held = fold->held; held; fold->minutes++)
		held = write_minute(fold, held);
	HASH_RELEASE(fold->held, held_free);
	busy_fold_write(&fold->busy, &fold->change);
}

static struct held *find_held(struct fold *fold, const struct held_key *key)
{
	struct held *held;
	HASH_FIND(hh, fold->held, key, sizeof(*key), held);
	if (held)
		return held;
	held = calloc(1, sizeof(*held));
	if (!held)
		return NULL;
	held->key = *key;
	held->rollup = ROLLUP_EMPTY;
	HASH_ADD(hh, fold->held, key, sizeof(*key), held);
	if (HASH_ADDED(held))
		return held;
	free(held);
	return NULL;
}

static bool holds(const struct held *held, int64_t device, uint64_t start_ns)
{
	return held && held->key.device == device && start_ns - held->key.minute_ns < MINUTE_NS;
}

static int hold_records(struct fold *fold, int64_t source, const struct block *block)
{
	/* A shape's next record nearly always belongs where its last one did. */
	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a block always has shapes */
	struct held **latest = calloc(block->shape_count + block->name_count, sizeof(*latest));
	if (!latest)
		return -ENOMEM;
	struct held **latest_of_name = latest + block->shape_count;
	const struct records *records = &block->records;
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	bool has_extras = rollup_may_have_extras(records);
	int rc = 0;
	for (size_t row = 0, count = records->count; rc == 0 && row < count; row++) {
		uint64_t start_ns = starts_ns[row];
		int64_t device = (int64_t)(devices ? devices[row] : VALUE_UNKNOWN);
		struct held *held = latest[shapes[row]];
		if (!holds(held, device, start_ns)) {
			uint32_t name = block->shapes[shapes[row]].name;
			struct held_key key = {source, start_ns - start_ns % MINUTE_NS,
					       block->names[name].kind, block->names[name].id,
					       device};
			if (!holds(latest_of_name[name], device, start_ns))
				latest_of_name[name] = find_held(fold, &key);
			held = latest[shapes[row]] = latest_of_name[name];
		}
		rc = held ? rollup_add_times(&held->rollup, start_ns, durations_ns[row]) : -ENOMEM;
		if (has_extras && rc == 0 && rollup_has_extras(records, row))
			rc = rollup_add_extras(&held->rollup, records, row);
	}
	free(latest);
	return rc;
}

struct new_block {
	int64_t id;
	int64_t source;
	enum family family;
	uint64_t count;
	uint64_t first_ns;
};

static void fold_block(struct fold *fold, const struct new_block *row)
{
	struct store *store = fold->store;
	struct block block;
	int rc = rows_read_block(&store->db, &store->codec, row->id, &block);
	if (rc == -EBADMSG)
		periods_add_damage(store, row->source, row->first_ns, row->count);
	for (size_t i = 0; rc == 0 && row->family == FAMILY_RANGE && i < block.name_count; i++)
		block.names[i].id =
			range_names_for_rollup(store, row->source, row->id, block.names[i].id);
	if (rc == 0)
		db_check(&store->db, hold_records(fold, row->source, &block));
	if (rc == 0 && row->family == FAMILY_GPU)
		busy_fold_add(&fold->busy, row->source, row->id, &block);
	block_release(&block);
}

static size_t list_new_blocks(struct store *store, struct new_block *blocks)
{
	size_t count = 0;
	sqlite3_stmt *query =
		DB_QUERY(&store->db,
			 "SELECT id, source, family, count, first_ns FROM blocks"
			 " WHERE id > (SELECT folded_block FROM meta) ORDER BY id LIMIT ?",
			 DB_INT(BLOCKS_PER_STEP));
	while (db_row(&store->db, query))
		blocks[count++] = (struct new_block){
			sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
			sqlite3_column_int(query, 2), db_unsigned(query, 3), db_unsigned(query, 4)};
	return count;
}

bool fold_pending(struct store *store)
{
	return DB_VALUE(&store->db,
			"SELECT 1 FROM blocks WHERE id > (SELECT folded_block FROM meta)");
}

static void merge_sources_of(struct store *store, const struct new_block *blocks, size_t count)
{
	for (size_t i = 0; i < count && !store_is_full(store); i++) {
		size_t first = 0;
		while (blocks[first].source != blocks[i].source ||
		       blocks[first].family != blocks[i].family)
			first++;
		if (first == i)
			merge_small_blocks(store, blocks[i].source, blocks[i].family);
	}
}

bool fold_step(struct store *store)
{
	assert(store_in_transaction(store));
	struct db *db = &store->db;
	struct new_block blocks[BLOCKS_PER_STEP];
	size_t count = list_new_blocks(store, blocks);
	if (count == 0)
		return false;

	struct fold fold = {.store = store,
			    .busy.store = store,
			    .change = DB_VALUE(db, "SELECT change FROM meta")};
	uint64_t max_held = wal_budget_bytes(store) / 8 / WAL_BYTES_PER_ROLLUP;
	size_t done = 0;
	store->codec.unwanted_columns = CODEC_OPTIONAL_COLUMNS;
	do {
		fold_block(&fold, &blocks[done++]);
		if (HASH_COUNT(fold.held) >=
		    (max_held < MAX_HELD_ROLLUPS ? max_held : MAX_HELD_ROLLUPS))
			write_held(&fold);
		else if (busy_fold_is_full(&fold.busy))
			busy_fold_write(&fold.busy, &fold.change);
	} while (done < count && fold.minutes < MINUTES_PER_STEP && !store_is_full(store));
	write_held(&fold);
	store->codec.unwanted_columns = 0;
	DB_RUN(db, "UPDATE meta SET folded_block = ?, change = ?", DB_INT(blocks[done - 1].id),
	       DB_INT(fold.change));

	if (fold_pending(store))
		return true;
	merge_sources_of(store, blocks, done);
	return false;
}
