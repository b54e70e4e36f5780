/*
 * Adds new records to the busy rollups. A minute gains the time that they cover and earlier records
 * did not, so the only old blocks that are decoded are those that overlap the new records: none or
 * a few when records come nearly in order, and more for one that is late or long.
 */
#include "daemon/store/write/busy_fold.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/store/busy/busy_rollup.h"
#include "daemon/store/sqlite/busy_blocks.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/hash.h"

#define MAX_HELD_RECORDS (1U << 19)
/* These two bound the memory and the time that old blocks take. */
#define BLOCKS_PER_SLICE 32
#define MAX_OLD_BLOCKS 8192
/* Long records can fill far more minutes than there are records. Always enough for one of them. */
#define MIN_FILLED_MINUTES (BUSY_MAX_RECORD_NS / MINUTE_NS)
#define MAX_FILLED_MINUTES 65536
#define WAL_BYTES_PER_MINUTE 256

struct busy_name {
	int64_t id;
	uint8_t measures;
	UT_hash_handle hh;
};

struct lane_key {
	int64_t source;
	uint64_t device;
};

/* A track that has new records, or that shares its GPU with one that has. */
struct busy_lane {
	struct lane_key key;
	uint32_t uid;
	/* NULL if the GPU is this track's alone. */
	char *uuid;
	struct window extent;
	struct window left_out;
	struct cover fresh;
	struct cover old;
	/* Where it has old records that cannot be read. */
	struct intervals unknown;
	bool taken;
	struct busy_lane *next_on_gpu;
	UT_hash_handle hh;
};

struct writing {
	struct busy_fold *fold;
	struct db *db;
	int64_t change;
	size_t old_blocks_left;
	uint64_t filled_minutes_left;
	/* The GPU that is being written: its lanes, their new records, and the old blocks there. */
	struct busy_lane *lanes;
	const struct intervals *fresh;
	/* Holds those, if more than one lane has any. */
	struct intervals joined;
	struct busy_blocks blocks;
	size_t blocks_read;
	/* What is left of a lane's new time as more and more is taken from it. */
	struct intervals rest;
	struct intervals spare;
};

static uint8_t measures_of_name(struct busy_fold *fold, const struct block_name *name)
{
	struct db *db = &fold->store->db;
	struct busy_name *known;
	HASH_FIND(hh, fold->names, &name->id, sizeof(name->id), known);
	if (known)
		return known->measures;

	sqlite3_stmt *query = DB_QUERY(db, "SELECT name FROM names WHERE id = ?", DB_INT(name->id));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	uint8_t measures = busy_measures_of(name->kind, text ? kernel_class_of(text) : CLASS_OTHER);
	sqlite3_reset(query);
	known = calloc(1, sizeof(*known));
	if (known) {
		*known = (struct busy_name){.id = name->id, .measures = measures};
		HASH_ADD(hh, fold->names, id, sizeof(known->id), known);
		if (!HASH_ADDED(known))
			free(known);
	}
	return measures;
}

/* A new array, or NULL after a failure. */
static uint8_t *measures_of_block(struct busy_fold *fold, const struct block *block)
{
	uint8_t *measures = malloc(block->name_count);
	if (!measures)
		db_check(&fold->store->db, -ENOMEM);
	for (size_t i = 0; measures && i < block->name_count; i++)
		measures[i] = measures_of_name(fold, &block->names[i]);
	return measures;
}

static void describe_lane(struct db *db, struct busy_lane *lane)
{
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT uid, facts, t.first_ns, gone_ns FROM sources AS s"
		" LEFT JOIN devices AS d ON d.source = s.id AND ordinal = ?2 AND source_id NOT NULL"
		" LEFT JOIN busy_tracks AS t ON t.source = s.id AND device = ?2 WHERE s.id = ?1",
		DB_INT(lane->key.source), DB_INT(lane->key.device));
	while (db_row(db, query)) {
		lane->uid = (uint32_t)db_unsigned(query, 0);
		Kprof__Device *device =
			sqlite3_column_type(query, 1) == SQLITE_NULL
				? NULL
				: rows_unpack(db, query, 1, &kprof__device__descriptor);
		if (device && device->uuid && !(lane->uuid = strdup(device->uuid)))
			db_check(db, -ENOMEM);
		kprof__device__free_unpacked(device, NULL);
		struct window gone = {db_unsigned(query, 2), db_unsigned(query, 3)};
		db_check(db, intervals_add(&lane->unknown, gone));
	}
}

/* NULL after a failure. */
static struct busy_lane *find_lane(struct busy_fold *fold, struct lane_key key)
{
	struct busy_lane *lane;
	HASH_FIND(hh, fold->lanes, &key, sizeof(key), lane);
	if (lane)
		return lane;
	lane = malloc(sizeof(*lane));
	if (lane) {
		*lane = (struct busy_lane){
			.key = key, .extent = WINDOW_NONE, .left_out = WINDOW_NONE};
		HASH_ADD(hh, fold->lanes, key, sizeof(key), lane);
	}
	if (!lane || !HASH_ADDED(lane)) {
		free(lane);
		db_check(&fold->store->db, -ENOMEM);
		return NULL;
	}
	describe_lane(&fold->store->db, lane);
	return lane;
}

static void lane_free(struct busy_lane *lane)
{
	cover_release(&lane->fresh);
	cover_release(&lane->old);
	intervals_release(&lane->unknown);
	free(lane->uuid);
	free(lane);
}

void busy_fold_add(struct busy_fold *fold, int64_t source, int64_t id, const struct block *block)
{
	if (fold->held_records == 0)
		fold->folded_block = id - 1;
	fold->held_records += block->records.count;
	uint8_t *measures = measures_of_block(fold, block);
	for (struct device_walk walk = {0}; measures && device_walk_next(&walk, block);) {
		struct busy_lane *lane = find_lane(fold, (struct lane_key){source, walk.device});
		if (!lane)
			break;
		db_check(&fold->store->db, cover_add(&lane->fresh, block, measures, walk.device,
						     WINDOW_ALL, &lane->extent));
		lane->left_out = window_hull(lane->left_out, busy_left_out(block, walk.device));
	}
	free(measures);
}

bool busy_fold_is_full(const struct busy_fold *fold)
{
	return fold->held_records >= MAX_HELD_RECORDS;
}

static void take_lane(struct writing *writing, struct busy_lane *lane)
{
	lane->taken = true;
	lane->next_on_gpu = writing->lanes;
	writing->lanes = lane;
	if (db_check(writing->db, cover_settle(&lane->fresh)) < 0)
		return;
	const struct intervals *own = cover_of(&lane->fresh, BUSY_ANY);
	if (!writing->fresh->count) {
		writing->fresh = own;
	} else if (own->count && db_check(writing->db, intervals_unite(writing->fresh, own,
								       &writing->spare)) == 0) {
		struct intervals before = writing->joined;
		writing->joined = writing->spare;
		writing->spare = before;
		writing->fresh = &writing->joined;
	}
}

static void take_old_sharers(struct writing *writing, const char *uuid)
{
	struct window hull = intervals_hull(writing->fresh, WINDOW_ALL);
	sqlite3_stmt *query = DB_QUERY(
		writing->db,
		"SELECT source, device FROM busy_tracks AS t JOIN sources AS s ON s.id = source"
		" WHERE uuid = ? AND t.end_ns > ? AND t.first_ns < ? AND source_id NOT NULL",
		DB_TEXT(uuid), DB_INT(hull.from_ns), DB_INT(hull.until_ns));
	while (db_row(writing->db, query)) {
		struct lane_key key = {sqlite3_column_int64(query, 0), db_unsigned(query, 1)};
		struct busy_lane *lane = find_lane(writing->fold, key);
		if (lane && !lane->taken && lane->uuid && strcmp(lane->uuid, uuid) == 0)
			take_lane(writing, lane);
	}
}

static void gather_gpu(struct writing *writing, struct busy_lane *first)
{
	writing->lanes = NULL;
	writing->fresh = &writing->joined;
	writing->joined.count = writing->blocks.count = writing->blocks_read = 0;
	take_lane(writing, first);
	for (struct busy_lane *lane = first->hh.next; first->uuid && lane; lane = lane->hh.next)
		if (!lane->taken && lane->uuid && strcmp(lane->uuid, first->uuid) == 0)
			take_lane(writing, lane);
	if (writing->db->failure.code)
		return;
	if (first->uuid && writing->fresh->count)
		take_old_sharers(writing, first->uuid);
	for (struct busy_lane *lane = writing->lanes; lane; lane = lane->next_on_gpu)
		busy_blocks_find(writing->db, lane->key.source, writing->fold->folded_block,
				 writing->fresh, lane, &writing->blocks);
	busy_blocks_sort(&writing->blocks);
}

static void read_old_block(struct writing *writing, const struct busy_block *old, uint64_t from_ns)
{
	struct busy_lane *lane = old->owner;
	struct block block = {0};
	int rc = -EBADMSG;
	if (writing->old_blocks_left) {
		writing->old_blocks_left--;
		rc = rows_read_block(writing->db, &writing->fold->store->codec, old->id, &block);
	}
	uint8_t *measures = rc == 0 ? measures_of_block(writing->fold, &block) : NULL;
	if (measures)
		rc = cover_add(&lane->old, &block, measures, lane->key.device,
			       (struct window){from_ns, WINDOW_ALL.until_ns}, NULL);
	db_check(writing->db, rc == -EBADMSG ? intervals_add(&lane->unknown, old->reach) : rc);
	free(measures);
	block_release(&block);
}

static void settle_old(struct writing *writing, uint64_t from_ns)
{
	for (struct busy_lane *lane = writing->lanes; lane; lane = lane->next_on_gpu) {
		db_check(writing->db, cover_forget(&lane->old, from_ns));
		db_check(writing->db, intervals_settle(&lane->unknown));
	}
}

/* Reads the old records of the slice, and cuts it short if they are many. */
static void read_old(struct writing *writing, struct window *slice)
{
	size_t read = 0;
	for (; writing->blocks_read < writing->blocks.count; writing->blocks_read++) {
		const struct busy_block *old = &writing->blocks.items[writing->blocks_read];
		if (read >= BLOCKS_PER_SLICE && old->reach.from_ns > slice->from_ns)
			slice->until_ns = MIN(slice->until_ns, old->reach.from_ns);
		if (old->reach.from_ns >= slice->until_ns)
			break;
		read_old_block(writing, old, slice->from_ns);
		if (++read % BLOCKS_PER_SLICE == 0)
			settle_old(writing, slice->from_ns);
	}
	if (read)
		settle_old(writing, slice->from_ns);
}

/* Takes `taken` out of the rest, and says how much that was. */
static uint64_t take_from_rest(struct writing *writing, const struct intervals *taken)
{
	struct intervals before = writing->rest;
	struct window hull = intervals_hull(&before, WINDOW_ALL);
	if (!intervals_touch(taken, hull))
		return 0;
	db_check(writing->db, intervals_subtract(&before, taken, hull, &writing->spare));
	writing->rest = writing->spare;
	writing->spare = before;
	return intervals_length_ns(&before, hull) - intervals_length_ns(&writing->rest, hull);
}

static bool rest_touches(const struct writing *writing, const struct intervals *set)
{
	struct window hull = intervals_hull(&writing->rest, WINDOW_ALL);
	for (size_t i = intervals_find(set, hull.from_ns);
	     i < set->count && set->items[i].from_ns < hull.until_ns; i++)
		if (intervals_touch(&writing->rest, set->items[i]))
			return true;
	return false;
}

/* Of two lanes with new records at the same time, the earlier in the list counts as folded first.
 */
static void find_shares(struct writing *writing, const struct busy_lane *lane, int measure,
			bool other_user, struct busy_rollup *gain)
{
	bool earlier = true;
	for (const struct busy_lane *peer = writing->lanes; peer; peer = peer->next_on_gpu) {
		earlier &= peer != lane;
		if (peer == lane || (peer->uid != lane->uid) != other_user)
			continue;
		struct busy_share share = {.source = peer->key.source, .other_user = other_user};
		share.ns[measure] = take_from_rest(writing, cover_of(&peer->old, measure));
		if (earlier)
			share.ns[measure] +=
				take_from_rest(writing, cover_of(&peer->fresh, measure));
		if (share.ns[measure])
			db_check(writing->db, busy_rollup_share(gain, &share));
		share = (struct busy_share){.source = BUSY_SHARER_UNKNOWN,
					    .other_user = other_user};
		if (rest_touches(writing, &peer->unknown))
			db_check(writing->db, busy_rollup_share(gain, &share));
	}
}

static void add_to_period(struct writing *writing, struct lane_key track, bool hourly,
			  const struct busy_rollup *gain)
{
	struct store *store = writing->fold->store;
	struct db *db = writing->db;
	uint64_t time_ns = gain->extent.from_ns;
	uint64_t start_ns = time_ns - time_ns % period_length_ns(hourly);
	int64_t period = periods_touch(store, track.source, hourly, time_ns, EXTENT_EMPTY);
	struct busy_rollup rollup = BUSY_ROLLUP_EMPTY;
	sqlite3_stmt *query = DB_QUERY(db, "SELECT data FROM busy WHERE period = ? AND device = ?",
				       DB_INT(period), DB_INT(track.device));
	int rc = db_row(db, query) ? busy_rollup_decode(db_blob(db, query, 0), start_ns, &rollup)
				   : 0;
	sqlite3_reset(query);
	if (rc == -EBADMSG) {
		busy_rollup_release(&rollup);
		periods_add_damage(store, track.source, time_ns, 1);
		rc = 0;
	}
	if (db_check(db, rc) == 0 && db_check(db, busy_rollup_merge(&rollup, gain)) == 0)
		db_check(db, busy_rollup_encode(&rollup, start_ns, &store->encoded));
	busy_rollup_release(&rollup);
	DB_RUN(db, "INSERT OR REPLACE INTO busy VALUES (?, ?, ?, ?)", DB_INT(period),
	       DB_INT(track.device), DB_INT(++writing->change),
	       DB_BLOB(store->encoded.data, store->encoded.length));
}

/* All that a fold adds passes through here, a track and at most a minute at a time. */
static void write_gain(struct writing *writing, const struct busy_lane *lane,
		       const struct busy_rollup *gain)
{
	add_to_period(writing, lane->key, false, gain);
	add_to_period(writing, lane->key, true, gain);
	observe_busy(writing->fold->store, lane->key.source, lane->key.device,
		     busy_rollup_unshared_ns(gain, BUSY_ANY));
}

static void write_slice(struct writing *writing, const struct busy_lane *lane, struct window slice)
{
	struct busy_rollup gain = {.extent =
					   intervals_hull(cover_of(&lane->fresh, BUSY_ANY), slice)};
	if (window_is_empty(gain.extent))
		return;
	bool alone = !writing->lanes->next_on_gpu && !intervals_touch(&lane->unknown, slice);
	for (int measure = 0; !writing->db->failure.code && measure < BUSY_MEASURE_COUNT;
	     measure++) {
		const struct intervals *fresh = cover_of(&lane->fresh, measure);
		const struct intervals *old = cover_of(&lane->old, measure);
		/* Where nothing can overlap the new time, it need not be copied to be measured. */
		struct window contested = alone ? intervals_hull(old, slice) : slice;
		db_check(writing->db, intervals_subtract(fresh, old, contested, &writing->rest));
		gain.ns[measure] = intervals_length_ns(&writing->rest, contested);
		if (alone)
			gain.ns[measure] += intervals_length_ns(fresh, slice) -
					    intervals_length_ns(fresh, contested);
		gain.doubtful |= rest_touches(writing, &lane->unknown);
		find_shares(writing, lane, measure, false, &gain);
		find_shares(writing, lane, measure, true, &gain);
	}
	write_gain(writing, lane, &gain);
	if (window_length_ns(gain.extent) == MINUTE_NS && writing->filled_minutes_left)
		writing->filled_minutes_left--;
	busy_rollup_release(&gain);
}

/* Writes from the start of a run of new records on, within one minute. Returns where it stopped. */
static uint64_t write_from(struct writing *writing, struct window run)
{
	uint64_t minute_ns = run.from_ns - run.from_ns % MINUTE_NS;
	struct window slice = {run.from_ns, minute_ns + MINUTE_NS};
	if (writing->filled_minutes_left == 0 &&
	    window_covers(run, (struct window){minute_ns, slice.until_ns})) {
		slice.until_ns = run.until_ns - run.until_ns % MINUTE_NS;
		for (struct busy_lane *lane = writing->lanes; lane; lane = lane->next_on_gpu)
			lane->left_out = window_hull(
				lane->left_out,
				intervals_hull(cover_of(&lane->fresh, BUSY_ANY), slice));
		return slice.until_ns;
	}
	read_old(writing, &slice);
	for (const struct busy_lane *lane = writing->lanes; lane; lane = lane->next_on_gpu)
		write_slice(writing, lane, slice);
	return slice.until_ns;
}

static void write_track(struct db *db, const struct busy_lane *lane)
{
	DB_RUN(db,
	       "INSERT INTO busy_tracks VALUES (?, ?, ?, ?, ?, 0, ?, ?) ON CONFLICT DO UPDATE SET"
	       " uuid = excluded.uuid, first_ns = min(first_ns, excluded.first_ns),"
	       " end_ns = max(end_ns, excluded.end_ns),"
	       " left_out_from_ns = min(left_out_from_ns, excluded.left_out_from_ns),"
	       " left_out_until_ns = max(left_out_until_ns, excluded.left_out_until_ns)",
	       DB_INT(lane->key.source), DB_INT(lane->key.device), DB_TEXT(lane->uuid),
	       DB_INT(lane->extent.from_ns), DB_INT(lane->extent.until_ns),
	       DB_INT(lane->left_out.from_ns), DB_INT(lane->left_out.until_ns));
}

static void write_gpu(struct writing *writing, struct busy_lane *first)
{
	gather_gpu(writing, first);
	for (uint64_t done_ns = 0; !writing->db->failure.code;) {
		size_t next = intervals_find(writing->fresh, done_ns);
		if (next == writing->fresh->count)
			break;
		struct window run = writing->fresh->items[next];
		done_ns = write_from(writing,
				     (struct window){MAX(run.from_ns, done_ns), run.until_ns});
	}
	for (struct busy_lane *lane = writing->lanes; lane; lane = lane->next_on_gpu) {
		if (lane->extent.from_ns <= lane->extent.until_ns)
			write_track(writing->db, lane);
		cover_release(&lane->old);
	}
}

void busy_fold_write(struct busy_fold *fold, int64_t *change)
{
	uint64_t minutes = wal_budget_bytes(fold->store) / 8 / WAL_BYTES_PER_MINUTE;
	struct writing writing = {
		.fold = fold,
		.db = &fold->store->db,
		.change = *change,
		.old_blocks_left = MAX_OLD_BLOCKS,
		.filled_minutes_left = MAX(MIN_FILLED_MINUTES, MIN(minutes, MAX_FILLED_MINUTES)),
	};
	for (struct busy_lane *lane = fold->lanes; lane; lane = lane->hh.next)
		if (!lane->taken && !writing.db->failure.code)
			write_gpu(&writing, lane);
	*change = writing.change;

	intervals_release(&writing.joined);
	intervals_release(&writing.rest);
	intervals_release(&writing.spare);
	free(writing.blocks.items);
	HASH_RELEASE(fold->lanes, lane_free);
	HASH_RELEASE(fold->names, free);
	fold->held_records = 0;
}

void busy_note_deleted(struct store *store, int64_t block)
{
	DB_RUN(&store->db,
	       "UPDATE busy_tracks AS t SET gone_ns = max(gone_ns, min(t.end_ns, b.end_ns, "
	       "b.last_ns + ?2))"
	       " FROM blocks AS b WHERE b.id = ?1 AND family = 0 AND t.source = b.source",
	       DB_INT(block), DB_INT(BUSY_MAX_RECORD_NS));
}
