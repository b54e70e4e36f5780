/* Looks up the blocks whose records may have run during given intervals. */
#include "daemon/store/sqlite/busy_blocks.h"

#include <stdlib.h>

#include "daemon/store/busy/busy.h"

int busy_blocks_find(struct db *db, int64_t source, int64_t last_id, const struct intervals *wanted,
		     void *owner, struct busy_blocks *blocks)
{
	struct window hull = intervals_hull(wanted, WINDOW_ALL);
	if (window_is_empty(hull))
		return db->failure.code;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT id, first_ns, min(end_ns, last_ns + ?5) FROM blocks"
			 " INDEXED BY gpu_blocks_by_end WHERE family = 0 AND source = ?1"
			 " AND end_ns > ?2 AND first_ns < ?3 AND id <= ?4",
			 DB_INT(source), DB_INT(hull.from_ns), DB_INT(hull.until_ns),
			 DB_INT(last_id), DB_INT(BUSY_MAX_RECORD_NS));
	while (db_row(db, query)) {
		struct busy_block block = {sqlite3_column_int64(query, 0),
					   {db_unsigned(query, 1), db_unsigned(query, 2)},
					   owner};
		if (intervals_touch(wanted, block.reach) &&
		    db_check(db, ARRAY_RESERVE(blocks->items, blocks->capacity,
					       blocks->count + 1)) == 0)
			blocks->items[blocks->count++] = block;
	}
	return db->failure.code;
}

static int compare_blocks(const void *left, const void *right)
{
	uint64_t a = ((const struct busy_block *)left)->reach.from_ns;
	uint64_t b = ((const struct busy_block *)right)->reach.from_ns;
	return (a > b) - (a < b);
}

void busy_blocks_sort(struct busy_blocks *blocks)
{
	if (blocks->count)
		qsort(blocks->items, blocks->count, sizeof(*blocks->items), compare_blocks);
}
