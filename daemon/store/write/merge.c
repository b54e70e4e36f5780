/* Joins the small blocks of a slow source, which cost about twice the bytes per record. */
#include <errno.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

#define SMALL_BLOCK_RECORDS 4096
/* A running source waits for this many, so that its records are not rewritten at every fold. */
#define ENOUGH_BLOCKS 16
#define MAX_BLOCKS 256
#define MAX_FAMILIES 256
/* A merged block is read for every window that it touches, and is deleted as a whole. */
#define MAX_EXTENT_NS HOUR_NS

struct run {
	struct block_builder builder;
	struct extent extent;
	uint64_t arrival_ns;
	size_t count;
	int64_t ids[MAX_BLOCKS];
};

static void finish_run(struct store *store, int64_t source, struct run *run)
{
	struct db *db = &store->db;
	const struct block *block = &run->builder.block;
	if (run->count > 1 && !db->failure.code) {
		for (size_t i = 0; i < run->count; i++)
			DB_RUN(db, "DELETE FROM blocks WHERE id = ?", DB_INT(run->ids[i]));
		int64_t id = blocks_insert_folded(store, source, block, run->arrival_ns);
		DB_RUN(db, "UPDATE meta SET folded_block = ?", DB_INT(id));
		for (size_t i = 0; block_family(block) == FAMILY_RANGE && i < block->name_count;
		     i++)
			DB_RUN(db,
			       "UPDATE names SET last_block = ?"
			       " WHERE id = ? AND last_block NOT NULL",
			       DB_INT(id), DB_INT(block->names[i].id));
	}
	block_builder_release(&run->builder);
	*run = (struct run){.extent = EXTENT_EMPTY};
}

static void add_to_run(struct store *store, int64_t source, struct run *run, int64_t id,
		       uint64_t arrival_ns)
{
	struct block block;
	/* A block with columns of a later release stays as it is, so that they are not lost. */
	if (rows_read_block(&store->db, &store->codec, id, &block) == 0 && !block.skipped_columns) {
		struct extent own = block_extent(&block);
		struct extent joined = run->extent;
		extent_merge(&joined, own);
		if (!block_has_room(&run->builder.block, &block.records) ||
		    joined.last_ns - joined.first_ns > MAX_EXTENT_NS)
			finish_run(store, source, run);
		db_check(&store->db, block_builder_add(&run->builder, &block));
		extent_merge(&run->extent, own);
		run->arrival_ns = arrival_ns;
		run->ids[run->count++] = id;
	}
	block_release(&block);
}

static void merge_family(struct store *store, int64_t source, enum family family)
{
	struct db *db = &store->db;
	int64_t ids[MAX_BLOCKS];
	uint64_t arrivals_ns[MAX_BLOCKS];
	size_t count = 0;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT id, arrival_ns FROM blocks WHERE source = ? AND family = ? AND count < ?"
		" AND arrival_ns > ? ORDER BY arrival_ns, id LIMIT ?",
		DB_INT(source), DB_INT(family), DB_INT(SMALL_BLOCK_RECORDS),
		DB_INT(store->clock.now_ns - MAX_EXTENT_NS), DB_INT(MAX_BLOCKS));
	for (; db_row(db, query); count++) {
		ids[count] = sqlite3_column_int64(query, 0);
		arrivals_ns[count] = db_unsigned(query, 1);
	}
	if (count < 2 ||
	    (count < ENOUGH_BLOCKS &&
	     DB_VALUE(db, "SELECT connection NOT NULL FROM sources WHERE id = ?", DB_INT(source))))
		return;

	struct run run = {.extent = EXTENT_EMPTY};
	for (size_t i = 0; i < count && !store_is_full(store); i++)
		add_to_run(store, source, &run, ids[i], arrivals_ns[i]);
	finish_run(store, source, &run);
}

void merge_small_blocks(struct store *store, int64_t after_block)
{
	int64_t sources[MAX_FAMILIES];
	enum family families[MAX_FAMILIES];
	size_t count = 0;
	sqlite3_stmt *query = DB_QUERY(
		&store->db,
		"SELECT DISTINCT source, family FROM blocks NOT INDEXED WHERE id > ? LIMIT ?",
		DB_INT(after_block), DB_INT(MAX_FAMILIES));
	for (; db_row(&store->db, query); count++) {
		sources[count] = sqlite3_column_int64(query, 0);
		families[count] = sqlite3_column_int(query, 1);
	}
	for (size_t i = 0; i < count && !store_is_full(store); i++)
		merge_family(store, sources[i], families[i]);
}
