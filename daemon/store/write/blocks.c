/* Inserts and deletes blocks, and gathers the small batches of one transaction into blocks. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"
#include "proto/util/compare.h"

/* Each may hold a megabyte. With more sources than this, every batch is a block, to merge later. */
#define MAX_OPEN_BLOCKS 128
#define ENOUGH_RECORDS (BLOCK_MAX_RECORDS * 3 / 4)
/* A block is folded in one transaction, which writes rows for each minute that it has records in.
 */
#define MAX_BLOCK_MINUTES 256

struct open_block {
	int64_t source;
	enum family family;
	struct extent extent;
	struct batch_joiner joiner;
	struct open_block *prev, *next;
};

static int64_t insert_row(struct store *store, int64_t source, const struct block *block,
			  struct extent extent, uint64_t arrival_ns)
{
	assert(store_in_transaction(store));
	struct db *db = &store->db;
	if (db->failure.code ||
	    db_check(db, codec_encode(&store->codec, block, &store->encoded)) < 0)
		return 0;
	/* A trigger lists a longer block in long_blocks instead. */
	DB_RUN(db, "UPDATE meta SET longest_block_ns = ?1 WHERE longest_block_ns < ?1 AND ?1 <= ?2",
	       DB_INT(extent.last_ns - extent.first_ns), DB_INT(HOUR_NS));
	DB_RUN(db,
	       "INSERT INTO blocks (source, family, version, count, first_ns, last_ns, end_ns,"
	       " arrival_ns, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
	       DB_INT(source), DB_INT(block_family(block)), DB_INT(CODEC_VERSION),
	       DB_INT(block->records.count), DB_INT(extent.first_ns), DB_INT(extent.last_ns),
	       DB_INT(extent.end_ns), DB_INT(arrival_ns),
	       DB_BLOB(store->encoded.data, store->encoded.length));
	return sqlite3_last_insert_rowid(db->handle);
}

int64_t blocks_insert_folded(struct store *store, int64_t source, const struct block *block,
			     uint64_t arrival_ns)
{
	return insert_row(store, source, block, block_extent(block), arrival_ns);
}

static int64_t insert_block(struct store *store, int64_t source, const struct block *block,
			    struct extent extent, uint64_t arrival_ns)
{
	struct block_parts parts;
	db_check(&store->db, block_parts_init(&parts, block, extent));
	int64_t id = store->db.failure.code
			     ? 0
			     : insert_row(store, source, &parts.whole, extent, arrival_ns);
	if (!store->db.failure.code) {
		if (block_family(block) == FAMILY_STEP)
			observe_steps(store, source, block);
		steps_take_block(store, source, id, &parts);
		fold_take(store, source, id, &parts);
	}
	block_parts_release(&parts);
	return store->db.failure.code ? 0 : id;
}

int64_t blocks_insert(struct store *store, int64_t source, const struct block *block,
		      uint64_t arrival_ns)
{
	return store->db.failure.code
		       ? 0
		       : insert_block(store, source, block, block_extent(block), arrival_ns);
}

/* A place has a record's minute in its high bits and its row in the low ones. */
#define ROW_BITS 32

/* Returns how many of the sorted places lie in their first MAX_BLOCK_MINUTES minutes. */
static size_t count_piece(const uint64_t *places, size_t count)
{
	size_t minutes = 1;
	for (size_t i = 1; i < count; i++) {
		minutes += places[i] >> ROW_BITS != places[i - 1] >> ROW_BITS;
		if (minutes > MAX_BLOCK_MINUTES)
			return i;
	}
	return count;
}

static void insert_piece(struct store *store, int64_t source, const struct block *block,
			 const uint64_t *places, size_t count)
{
	struct block_builder piece = {0};
	for (size_t i = 0; i < count && !store->db.failure.code; i++)
		db_check(&store->db, block_builder_add_row(&piece, block, (uint32_t)places[i]));
	blocks_insert(store, source, &piece.block, store->clock.now_ns);
	block_builder_release(&piece);
}

static void insert_in_pieces(struct store *store, int64_t source, const struct block *block)
{
	size_t count = block->records.count;
	uint64_t *places = calloc(count, sizeof(*places));
	if (!places) {
		db_check(&store->db, -ENOMEM);
		return;
	}
	for (size_t row = 0; row < count; row++)
		places[row] =
			(block->records.columns[COLUMN_START][row] / MINUTE_NS) << ROW_BITS | row;
	qsort(places, count, sizeof(*places), compare_uint64);
	for (size_t done = 0; done < count;) {
		size_t length = count_piece(places + done, count - done);
		if (length == count)
			blocks_insert(store, source, block, store->clock.now_ns);
		else
			insert_piece(store, source, block, places + done, length);
		done += length;
	}
	free(places);
}

/* Stores new records as one block, or as several if they are spread over many minutes. */
static void insert_new(struct store *store, int64_t source, const struct block *block,
		       struct extent extent)
{
	if (store->db.failure.code)
		return;
	if (extent.last_ns - extent.first_ns < (MAX_BLOCK_MINUTES - 1) * MINUTE_NS)
		insert_block(store, source, block, extent, store->clock.now_ns);
	else
		insert_in_pieces(store, source, block);
}

static void open_block_free(struct open_block *open)
{
	batch_joiner_release(&open->joiner);
	free(open);
}

static void close_block(struct store *store, struct open_block *open)
{
	insert_new(store, open->source, &open->joiner.block, open->extent);
	DL_DELETE(store->open_blocks, open);
	open_block_free(open);
}

uint64_t blocks_open_from_ns(const struct store *store, int64_t source)
{
	uint64_t from_ns = UINT64_MAX;
	for (const struct open_block *open = store->open_blocks; open; open = open->next)
		if (open->source == source && open->family != FAMILY_COLLECTIVE)
			from_ns = MIN(from_ns, open->extent.first_ns);
	return from_ns;
}

void blocks_close_all(struct store *store)
{
	for (struct open_block *open = store->open_blocks; open; open = open->next)
		insert_new(store, open->source, &open->joiner.block, open->extent);
	blocks_discard_all(store);
}

void blocks_discard_all(struct store *store)
{
	struct open_block *open, *next;
	DL_FOREACH_SAFE (store->open_blocks, open, next)
		open_block_free(open);
	store->open_blocks = NULL;
}

/* Returns the source's open block that has room for the batch, or NULL after a failure. */
static struct open_block *open_block_for(struct store *store, int64_t source,
					 const struct batch *batch)
{
	enum family family = kind_family(batch->kind);
	struct open_block *open = store->open_blocks;
	size_t others = 0;
	for (; open && (open->source != source || open->family != family); open = open->next)
		others++;
	if (open && block_has_room(&open->joiner.block, &batch->records))
		return open;
	if (open || others >= MAX_OPEN_BLOCKS)
		close_block(store, open ? open : store->open_blocks);

	open = calloc(1, sizeof(*open));
	if (!open) {
		db_check(&store->db, -ENOMEM);
		return NULL;
	}
	open->source = source;
	open->family = family;
	open->extent = EXTENT_EMPTY;
	DL_APPEND(store->open_blocks, open);
	return open;
}

void blocks_add(struct store *store, int64_t source, uint32_t uid, const struct batch *batch)
{
	struct open_block *open =
		store->db.failure.code ? NULL : open_block_for(store, source, batch);
	if (!open)
		return;
	struct batch_joiner *joiner = &open->joiner;
	size_t known_names = joiner->block.name_count;
	bool is_whole = !joiner->block.records.count && batch->records.count >= ENOUGH_RECORDS;
	db_check(&store->db,
		 is_whole ? batch_joiner_borrow(joiner, batch) : batch_joiner_add(joiner, batch));
	names_resolve(store, joiner, known_names, uid);
	extent_merge(&open->extent, batch->extent);
	/* Written now, so that store_is_full does not overlook much. */
	if (joiner->block.records.count >= ENOUGH_RECORDS)
		close_block(store, open);
}

void blocks_delete(struct store *store, int64_t id)
{
	busy_note_deleted(store, id);
	steps_note_deleted(store, id);
	DB_RUN(&store->db,
	       "UPDATE periods SET blocks_gone_ns = b.last_ns + 1"
	       " FROM blocks AS b WHERE b.id = ?1 AND periods.source = b.source"
	       " AND hourly = 1 AND start_ns BETWEEN b.first_ns - b.first_ns % ?2"
	       " AND b.last_ns AND blocks_gone_ns <= b.last_ns",
	       DB_INT(id), DB_INT(HOUR_NS));
	DB_RUN(&store->db, "DELETE FROM blocks WHERE id = ?", DB_INT(id));
}

bool blocks_narrow_scans(struct store *store)
{
	struct db *db = &store->db;
	DB_RUN(db, "UPDATE meta SET longest_block_ns = 0"
		   " WHERE longest_block_ns AND NOT EXISTS (SELECT 1 FROM blocks)");
	if (db_changes(db))
		return true;
	/* Only version 1 lets it pass an hour, so the index is read once in a file's life. */
	if (!DB_VALUE(db, "SELECT longest_block_ns > ? FROM meta", DB_INT(HOUR_NS)))
		return false;
	DB_RUN(db,
	       "INSERT OR IGNORE INTO long_blocks SELECT last_ns, id FROM blocks"
	       " INDEXED BY blocks_by_time WHERE last_ns - first_ns > ?",
	       DB_INT(HOUR_NS));
	DB_RUN(db, "UPDATE meta SET longest_block_ns = ?", DB_INT(HOUR_NS));
	return db_changes(db);
}
