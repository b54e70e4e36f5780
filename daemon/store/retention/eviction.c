/*
 * Chooses what is deleted when the store is full. It is taken from the user who has the most, in
 * this order, and the oldest of each first:
 *
 *     1. blocks, except recent ones that are within their share of what the user has
 *     2. minutes
 *     3. sources that have no data
 *     4. hours
 *     5. the remaining blocks
 *
 * Triggers keep each user's bytes in user_bytes. No index leads from a user to their oldest row, so
 * that table also remembers how far the search for it has come.
 */
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* A quarter of a user's bytes is kept for the blocks that arrived in the last hour. */
#define RECENT_NS HOUR_NS
#define RECENT_SHARE_DIVISOR 4
/* One step passes over at most this many rows of other users. */
#define ROWS_PER_SEARCH 256
#define BLOCKS_PER_COUNT 64

struct user {
	/* It may be ANY_USER. */
	int64_t uid;
	int64_t bytes;
	int64_t block_bytes;
};

/* This is the result of one step of a search. With neither field set, the user has no such row. */
struct found {
	int64_t id;
	bool unfinished;
};

/* The query gives an id, its user and an arrival. Sets *id and *arrival_ns to the last row read. */
static struct found search(struct db *db, sqlite3_stmt *query, int64_t uid, int64_t *id,
			   int64_t *arrival_ns)
{
	int rows = 0;
	for (; db_row(db, query); rows++) {
		*id = sqlite3_column_int64(query, 0);
		*arrival_ns = sqlite3_column_int64(query, 2);
		if (uid == ANY_USER || uid == sqlite3_column_int64(query, 1)) {
			sqlite3_reset(query);
			return (struct found){.id = *id};
		}
	}
	return (struct found){.unfinished = rows == ROWS_PER_SEARCH};
}

static struct found find_oldest_block(struct db *db, int64_t uid, int64_t *arrival_ns)
{
	int64_t from = DB_VALUE(db, "SELECT from_block FROM user_bytes WHERE uid = ?", DB_INT(uid));
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT id, (SELECT uid FROM sources AS s WHERE s.id = source), arrival_ns"
			 " FROM blocks WHERE id >= ? ORDER BY id LIMIT ?",
			 DB_INT(from), DB_INT(ROWS_PER_SEARCH));
	struct found found = search(db, query, uid, &from, arrival_ns);
	DB_RUN(db, "UPDATE user_bytes SET from_block = ?2 WHERE uid = ?1 AND from_block < ?2",
	       DB_INT(uid), DB_INT(from));
	return found;
}

#define SELECT_PERIODS \
	"SELECT id, (SELECT uid FROM sources AS s WHERE s.id = source), arrival_ns FROM periods"

static struct found find_oldest_period(struct store *store, int64_t uid, bool hourly)
{
	struct db *db = &store->db;
	int64_t id = 0;
	int64_t arrival_ns = 0;
	sqlite3_stmt *query = DB_QUERY(
		db, "SELECT period, arrival_ns FROM user_searches WHERE uid = ? AND hourly = ?",
		DB_INT(uid), DB_INT(hourly));
	while (db_row(db, query)) {
		id = sqlite3_column_int64(query, 0);
		arrival_ns = sqlite3_column_int64(query, 1);
	}
	/* It has two parts, since SQLite would not seek by the id among equal arrivals. */
	query = DB_QUERY(db,
			 SELECT_PERIODS
			 " WHERE hourly = ?1 AND arrival_ns = ?2 AND id >= ?3"
			 " UNION ALL " SELECT_PERIODS
			 " WHERE hourly = ?1 AND arrival_ns > ?2 ORDER BY 3, 1 LIMIT ?4",
			 DB_INT(hourly), DB_INT(arrival_ns), DB_INT(id), DB_INT(ROWS_PER_SEARCH));
	struct found found = search(db, query, uid, &id, &arrival_ns);
	if (uid != ANY_USER)
		DB_RUN(db,
		       "INSERT INTO user_searches VALUES (?, ?, ?3, ?4) ON CONFLICT DO UPDATE"
		       " SET period = ?3, arrival_ns = ?4 WHERE period <> ?3 OR arrival_ns <> ?4",
		       DB_INT(uid), DB_INT(hourly), DB_INT(id), DB_INT(arrival_ns));
	return found;
}

static bool evict_period(struct store *store, int64_t uid, bool hourly)
{
	struct found period = find_oldest_period(store, uid, hourly);
	/* Statistics that wait would bring the hour back without its busy time. */
	if (period.id && hourly && fold_pending(store) &&
	    DB_VALUE(&store->db, "SELECT busy_block > folded_block FROM meta"))
		fold_step(store);
	else if (period.id)
		periods_delete_step(store, period.id);
	return period.id || period.unfinished;
}

static void evict_block(struct store *store, int64_t id, int64_t uid)
{
	if (id > DB_VALUE(&store->db, "SELECT folded_block FROM meta")) {
		fold_step(store);
		return;
	}
	steps_find_in_block(store, id);
	/* Older blocks of other users would otherwise keep the names that only this user has. */
	DB_RUN(&store->db,
	       "UPDATE names SET last_block = 0 WHERE last_block = ?1 AND NOT EXISTS"
	       " (SELECT 1 FROM name_owners AS o WHERE o.name = names.id AND uid <> ?2)",
	       DB_INT(id), DB_INT(uid));
	blocks_delete(store, id);
}

static bool evict_from(struct store *store, struct user user)
{
	int64_t arrival_ns = 0;
	struct found block = find_oldest_block(&store->db, user.uid, &arrival_ns);
	if (block.unfinished)
		return true;
	bool spared = (uint64_t)arrival_ns + RECENT_NS > store->clock.now_ns &&
		      user.block_bytes <= user.bytes / RECENT_SHARE_DIVISOR;
	if ((!block.id || spared) && (evict_period(store, user.uid, false) ||
				      retention_delete_empty_sources(store, user.uid, INT64_MAX) ||
				      evict_period(store, user.uid, true)))
		return true;
	if (block.id)
		evict_block(store, block.id, user.uid);
	return block.id;
}

/* Replaces *user with the next smaller one. Returns false if there is none. */
static bool next_user(struct db *db, struct user *user)
{
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT uid, blocks + others AS bytes, blocks FROM user_bytes"
			 " WHERE (bytes, uid) < (?, ?) AND bytes > 0"
			 " ORDER BY bytes DESC, uid DESC LIMIT 1",
			 DB_INT(user->bytes), DB_INT(user->uid));
	if (!db_row(db, query))
		return false;
	*user = (struct user){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
			      sqlite3_column_int64(query, 2)};
	sqlite3_reset(query);
	return true;
}

bool eviction_step(struct store *store)
{
	struct db *db = &store->db;
	/* Until a migrated file is counted, its largest user is not known. */
	bool counted = !DB_VALUE(db, "SELECT uncounted_block + uncounted_period FROM meta");
	for (struct user user = {.bytes = INT64_MAX}; counted && next_user(db, &user);)
		if (evict_from(store, user))
			return true;
	return evict_from(store, (struct user){.uid = ANY_USER, .block_bytes = 1});
}

static void count_old_blocks(struct db *db, int64_t last)
{
	int64_t rest = DB_VALUE(
		db, "SELECT id FROM blocks WHERE id <= ? ORDER BY id DESC LIMIT 1 OFFSET ?",
		DB_INT(last), DB_INT(BLOCKS_PER_COUNT));
	DB_RUN(db,
	       "UPDATE user_bytes SET blocks = blocks + c.bytes"
	       " FROM (SELECT uid, sum(length(data) + 128) AS bytes FROM blocks AS b"
	       " CROSS JOIN sources AS s ON s.id = source WHERE b.id > ? AND b.id <= ?"
	       " GROUP BY uid) AS c WHERE c.uid = user_bytes.uid",
	       DB_INT(rest), DB_INT(last));
	DB_RUN(db, "UPDATE meta SET uncounted_block = ?", DB_INT(rest));
}

static void count_old_period(struct db *db, int64_t last)
{
	int64_t id = DB_VALUE(db, "SELECT max(id) FROM periods WHERE id <= ?", DB_INT(last));
	DB_RUN(db,
	       "UPDATE periods SET bytes = ?2 + (SELECT total(length(data) + ?3) FROM rollups"
	       " WHERE period = ?1) WHERE id = ?1",
	       DB_INT(id), DB_INT(PERIOD_ROW_BYTES), DB_INT(ROLLUP_ROW_BYTES));
	DB_RUN(db, "UPDATE meta SET uncounted_period = max(0, ? - 1)", DB_INT(id));
}

bool eviction_count_step(struct store *store)
{
	struct db *db = &store->db;
	int64_t block = DB_VALUE(db, "SELECT uncounted_block FROM meta");
	int64_t period = DB_VALUE(db, "SELECT uncounted_period FROM meta");
	if (block)
		count_old_blocks(db, block);
	else if (period)
		count_old_period(db, period);
	return block || period;
}
