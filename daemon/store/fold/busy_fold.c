/*
 * Adds new records to the busy rollups.
 *
 * Busy times cannot simply be added up, since a new record may overlap stored ones. So a minute
 * gains only the time in which new records ran and old ones did not:
 *
 *     new records of track A     ==========    ======
 *     old records of track A   ======
 *     old records of track B           ====
 *     A's rollup gains               ======    ======
 *     A's overlap with B gains         ====
 *
 * A track is one device of one source. Tracks whose devices have the same UUID are one GPU, whose
 * busy time is the sum of theirs less their overlaps.
 *
 * busy_held.c collects the intervals of new blocks for each track. busy_fold_write then takes one
 * GPU at a time. It finds the old blocks that touch the new intervals, which are none or a few when
 * records come nearly sorted. It then moves through time in slices of at most a minute, decoding
 * old blocks as it reaches them and dropping the intervals that it has passed.
 *
 * Where old records are deleted, damaged or too many to read, the gain is marked may_overcount.
 * Time that is not counted at all is noted in the track's left_out window. Queries warn of both.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/fold/busy_held.h"
#include "daemon/store/sqlite/busy_blocks.h"
#include "daemon/store/sqlite/rows.h"

/* BLOCKS_PER_SLICE bounds the memory that old blocks take, and MAX_OLD_BLOCKS the time. */
#define BLOCKS_PER_SLICE 32
#define MAX_OLD_BLOCKS 8192
/* Long records can fill far more minutes than there are records. The least budget fits one. */
#define MIN_FILLED_MINUTES (BUSY_MAX_RECORD_NS / MINUTE_NS)
#define MAX_FILLED_MINUTES 65536
#define WAL_BYTES_PER_MINUTE 256

struct busy_pass {
	struct busy_fold *fold;
	struct db *db;
	int64_t change;
	size_t old_blocks_left;
	uint64_t filled_minutes_left;
	/* The GPU that is being written: its tracks, their new records, and the old blocks there.
	 */
	struct fold_track *tracks;
	const struct intervals *added;
	/* `added` points here if more than one track has new records. */
	struct intervals joined;
	struct busy_blocks blocks;
	size_t blocks_read;
	/* What is left of a track's new time as more and more is taken from it. */
	struct intervals rest;
	struct intervals spare;
};

/* This waits until the track is written, since its facts may change after its records came. */
static void describe_track(struct db *db, struct fold_track *track)
{
	if (track->described)
		return;
	track->described = true;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT uid, facts, t.first_ns, gone_ns FROM sources AS s"
		" LEFT JOIN devices AS d ON d.source = s.id AND ordinal = ?2 AND source_id NOT NULL"
		" LEFT JOIN busy_tracks AS t ON t.source = s.id AND device = ?2 WHERE s.id = ?1",
		DB_INT(track->key.source), DB_INT(track->key.device));
	while (db_row(db, query)) {
		track->uid = (uint32_t)db_unsigned(query, 0);
		Kprof__Device *device =
			sqlite3_column_type(query, 1) == SQLITE_NULL
				? NULL
				: rows_unpack(db, query, 1, &kprof__device__descriptor);
		if (device && device->uuid && !(track->uuid = strdup(device->uuid)))
			db_check(db, -ENOMEM);
		kprof__device__free_unpacked(device, NULL);
		struct window gone = {db_unsigned(query, 2), db_unsigned(query, 3)};
		db_check(db, intervals_add(&track->unknown, gone));
	}
}

static void take_track(struct busy_pass *pass, struct fold_track *track)
{
	track->taken = true;
	track->next_on_gpu = pass->tracks;
	pass->tracks = track;
	if (db_check(pass->db, interval_set_settle(&track->added)) < 0)
		return;
	const struct intervals *own = interval_set_of(&track->added, BUSY_ANY);
	if (!pass->added->count) {
		pass->added = own;
	} else if (own->count &&
		   db_check(pass->db, intervals_unite(pass->added, own, &pass->spare)) == 0) {
		struct intervals before = pass->joined;
		pass->joined = pass->spare;
		pass->spare = before;
		pass->added = &pass->joined;
	}
}

static void take_stored_tracks(struct busy_pass *pass, const char *uuid)
{
	struct window hull = intervals_hull(pass->added, WINDOW_ALL);
	sqlite3_stmt *query = DB_QUERY(
		pass->db,
		"SELECT source, device FROM busy_tracks AS t JOIN sources AS s ON s.id = source"
		" WHERE uuid = ? AND t.end_ns > ? AND t.first_ns < ? AND source_id NOT NULL",
		DB_TEXT(uuid), DB_INT(hull.from_ns), DB_INT(hull.until_ns));
	while (db_row(pass->db, query)) {
		struct fold_track_key key = {sqlite3_column_int64(query, 0), db_unsigned(query, 1)};
		struct fold_track *track = busy_find_track(pass->fold, key);
		if (track)
			describe_track(pass->db, track);
		if (track && !track->taken && track->uuid && strcmp(track->uuid, uuid) == 0)
			take_track(pass, track);
	}
}

static void gather_gpu(struct busy_pass *pass, struct fold_track *first)
{
	pass->tracks = NULL;
	pass->added = &pass->joined;
	pass->joined.count = pass->blocks.count = pass->blocks_read = 0;
	take_track(pass, first);
	for (struct fold_track *track = first->hh.next; first->uuid && track;
	     track = track->hh.next)
		if (!track->taken && track->uuid && strcmp(track->uuid, first->uuid) == 0)
			take_track(pass, track);
	if (pass->db->failure.code)
		return;
	if (first->uuid && pass->added->count)
		take_stored_tracks(pass, first->uuid);
	for (struct fold_track *track = pass->tracks; track; track = track->next_on_gpu)
		busy_blocks_find(pass->db, track->key.source, pass->fold->last_old_block,
				 pass->added, track, &pass->blocks);
	busy_blocks_sort(&pass->blocks);
}

static void read_old_block(struct busy_pass *pass, const struct busy_block *old, uint64_t from_ns)
{
	struct fold_track *track = old->owner;
	bool is_read = false;
	if (pass->old_blocks_left) {
		pass->old_blocks_left--;
		is_read =
			busy_read_block(pass->fold, old->id, track->key.device,
					(struct window){from_ns, WINDOW_ALL.until_ns}, &track->old);
	}
	if (!is_read)
		db_check(pass->db, intervals_add(&track->unknown, old->reach));
}

static void settle_old(struct busy_pass *pass, uint64_t from_ns)
{
	for (struct fold_track *track = pass->tracks; track; track = track->next_on_gpu) {
		db_check(pass->db, interval_set_forget(&track->old, from_ns));
		db_check(pass->db, intervals_settle(&track->unknown));
	}
}

/* Reads the old records of the slice, and cuts it short if they are many. */
static void read_old(struct busy_pass *pass, struct window *slice)
{
	size_t read = 0;
	for (; pass->blocks_read < pass->blocks.count; pass->blocks_read++) {
		const struct busy_block *old = &pass->blocks.items[pass->blocks_read];
		if (read >= BLOCKS_PER_SLICE && old->reach.from_ns > slice->from_ns)
			slice->until_ns = MIN(slice->until_ns, old->reach.from_ns);
		if (old->reach.from_ns >= slice->until_ns)
			break;
		read_old_block(pass, old, slice->from_ns);
		if (++read % BLOCKS_PER_SLICE == 0)
			settle_old(pass, slice->from_ns);
	}
	if (read)
		settle_old(pass, slice->from_ns);
}

/* Takes `taken` out of the rest, and returns how much time that was. */
static uint64_t take_from_rest(struct busy_pass *pass, const struct intervals *taken)
{
	struct intervals before = pass->rest;
	struct window hull = intervals_hull(&before, WINDOW_ALL);
	if (!intervals_touch(taken, hull))
		return 0;
	db_check(pass->db, intervals_subtract(&before, taken, hull, &pass->spare));
	pass->rest = pass->spare;
	pass->spare = before;
	return intervals_length_ns(&before, hull) - intervals_length_ns(&pass->rest, hull);
}

static bool rest_touches(const struct busy_pass *pass, const struct intervals *set)
{
	struct window hull = intervals_hull(&pass->rest, WINDOW_ALL);
	for (size_t i = intervals_find(set, hull.from_ns);
	     i < set->count && set->items[i].from_ns < hull.until_ns; i++)
		if (intervals_touch(&pass->rest, set->items[i]))
			return true;
	return false;
}

/* Of two tracks with new records at one time, the earlier in the list counts as folded first. */
static void find_overlaps(struct busy_pass *pass, const struct fold_track *track, int measure,
			  bool other_user, struct busy_rollup *gain)
{
	bool earlier = true;
	for (const struct fold_track *peer = pass->tracks; peer; peer = peer->next_on_gpu) {
		earlier &= peer != track;
		if (peer == track || (peer->uid != track->uid) != other_user)
			continue;
		struct busy_overlap overlap = {.source = peer->key.source,
					       .other_user = other_user};
		overlap.ns[measure] = take_from_rest(pass, interval_set_of(&peer->old, measure));
		if (earlier)
			overlap.ns[measure] +=
				take_from_rest(pass, interval_set_of(&peer->added, measure));
		if (overlap.ns[measure])
			db_check(pass->db, busy_rollup_add_overlap(gain, &overlap));
		overlap = (struct busy_overlap){.source = BUSY_SOURCE_UNKNOWN,
						.other_user = other_user};
		if (rest_touches(pass, &peer->unknown))
			db_check(pass->db, busy_rollup_add_overlap(gain, &overlap));
	}
}

static void add_to_period(struct busy_pass *pass, struct fold_track_key track, bool hourly,
			  const struct busy_rollup *gain)
{
	struct store *store = pass->fold->store;
	struct db *db = pass->db;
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
	       DB_INT(track.device), DB_INT(++pass->change),
	       DB_BLOB(store->encoded.data, store->encoded.length));
}

/* All that a fold adds passes through here, a track and at most a minute at a time. */
static void write_gain(struct busy_pass *pass, const struct fold_track *track,
		       const struct busy_rollup *gain)
{
	add_to_period(pass, track->key, false, gain);
	add_to_period(pass, track->key, true, gain);
	observe_busy(pass->fold->store, track->key.source, track->key.device,
		     busy_rollup_exclusive_ns(gain, BUSY_ANY));
}

/* Returns the first measure with the same lists, as compute has if there are no copies. */
static int find_same_measure(const struct fold_track *track, int measure)
{
	int first = 0;
	while (interval_set_of(&track->added, first) != interval_set_of(&track->added, measure) ||
	       interval_set_of(&track->old, first) != interval_set_of(&track->old, measure))
		first++;
	return first;
}

static void write_slice(struct busy_pass *pass, const struct fold_track *track, struct window slice)
{
	struct busy_rollup gain = {
		.extent = intervals_hull(interval_set_of(&track->added, BUSY_ANY), slice)};
	if (window_is_empty(gain.extent))
		return;
	bool alone = !pass->tracks->next_on_gpu && !intervals_touch(&track->unknown, slice);
	for (int measure = 0; !pass->db->failure.code && measure < BUSY_MEASURE_COUNT; measure++) {
		const struct intervals *added = interval_set_of(&track->added, measure);
		const struct intervals *old = interval_set_of(&track->old, measure);
		int same = alone ? find_same_measure(track, measure) : measure;
		if (same < measure) {
			gain.ns[measure] = gain.ns[same];
			continue;
		}
		/* Where nothing can overlap the new time, it need not be copied to be measured. */
		struct window overlapping = alone ? intervals_hull(old, slice) : slice;
		db_check(pass->db, intervals_subtract(added, old, overlapping, &pass->rest));
		gain.ns[measure] = intervals_length_ns(&pass->rest, overlapping);
		if (alone)
			gain.ns[measure] += intervals_length_ns(added, slice) -
					    intervals_length_ns(added, overlapping);
		gain.may_overcount |= rest_touches(pass, &track->unknown);
		find_overlaps(pass, track, measure, false, &gain);
		find_overlaps(pass, track, measure, true, &gain);
	}
	write_gain(pass, track, &gain);
	if (window_length_ns(gain.extent) == MINUTE_NS && pass->filled_minutes_left)
		pass->filled_minutes_left--;
	busy_rollup_release(&gain);
}

/* Writes from the start of a run of new records on, within one minute. Returns where it stopped. */
static uint64_t write_from(struct busy_pass *pass, struct window run)
{
	uint64_t minute_ns = run.from_ns - run.from_ns % MINUTE_NS;
	struct window slice = {run.from_ns, minute_ns + MINUTE_NS};
	if (pass->filled_minutes_left == 0 &&
	    window_covers(run, (struct window){minute_ns, slice.until_ns})) {
		slice.until_ns = run.until_ns - run.until_ns % MINUTE_NS;
		for (struct fold_track *track = pass->tracks; track; track = track->next_on_gpu)
			track->left_out = window_hull(
				track->left_out,
				intervals_hull(interval_set_of(&track->added, BUSY_ANY), slice));
		return slice.until_ns;
	}
	read_old(pass, &slice);
	for (const struct fold_track *track = pass->tracks; track; track = track->next_on_gpu)
		write_slice(pass, track, slice);
	return slice.until_ns;
}

static void write_track(struct db *db, const struct fold_track *track)
{
	DB_RUN(db,
	       "INSERT INTO busy_tracks VALUES (?, ?, ?, ?, ?, 0, ?, ?) ON CONFLICT DO UPDATE SET"
	       " uuid = excluded.uuid, first_ns = min(first_ns, excluded.first_ns),"
	       " end_ns = max(end_ns, excluded.end_ns),"
	       " left_out_from_ns = min(left_out_from_ns, excluded.left_out_from_ns),"
	       " left_out_until_ns = max(left_out_until_ns, excluded.left_out_until_ns)",
	       DB_INT(track->key.source), DB_INT(track->key.device), DB_TEXT(track->uuid),
	       DB_INT(track->extent.from_ns), DB_INT(track->extent.until_ns),
	       DB_INT(track->left_out.from_ns), DB_INT(track->left_out.until_ns));
	/* Only blocks that version 1 left unfolded can lack it. */
	DB_RUN(db, "INSERT OR IGNORE INTO step_tracks (source, device) VALUES (?, ?)",
	       DB_INT(track->key.source), DB_INT(track->key.device));
}

static void write_gpu(struct busy_pass *pass, struct fold_track *first)
{
	gather_gpu(pass, first);
	for (uint64_t done_ns = 0; !pass->db->failure.code;) {
		size_t next = intervals_find(pass->added, done_ns);
		if (next == pass->added->count)
			break;
		struct window run = pass->added->items[next];
		done_ns =
			write_from(pass, (struct window){MAX(run.from_ns, done_ns), run.until_ns});
	}
	for (struct fold_track *track = pass->tracks; track; track = track->next_on_gpu) {
		for (size_t i = 0; i < track->sums.count; i++)
			write_gain(pass, track, &track->sums.minutes[i]);
		if (track->extent.from_ns <= track->extent.until_ns)
			write_track(pass->db, track);
		interval_set_release(&track->added);
		interval_set_release(&track->old);
	}
}

void busy_fold_write(struct busy_fold *fold, int64_t *change)
{
	uint64_t minutes = wal_budget_bytes(fold->store) / 8 / WAL_BYTES_PER_MINUTE;
	struct busy_pass pass = {
		.fold = fold,
		.db = &fold->store->db,
		.change = *change,
		.old_blocks_left = MAX_OLD_BLOCKS,
		.filled_minutes_left = MAX(MIN_FILLED_MINUTES, MIN(minutes, MAX_FILLED_MINUTES)),
	};
	for (struct fold_track *track = fold->tracks; track; track = track->hh.next)
		describe_track(pass.db, track);
	for (struct fold_track *track = fold->tracks; track; track = track->hh.next)
		busy_check_sums(fold, track);
	for (struct fold_track *track = fold->tracks; track; track = track->hh.next)
		if (!track->taken && !pass.db->failure.code)
			write_gpu(&pass, track);
	*change = pass.change;

	intervals_release(&pass.joined);
	intervals_release(&pass.rest);
	intervals_release(&pass.spare);
	free(pass.blocks.items);
	busy_end_round(fold);
}

void busy_note_deleted(struct store *store, int64_t block)
{
	DB_RUN(&store->db,
	       "UPDATE busy_tracks AS t"
	       " SET gone_ns = max(gone_ns, min(t.end_ns, b.end_ns, b.last_ns + ?2))"
	       " FROM blocks AS b WHERE b.id = ?1 AND family = 0 AND t.source = b.source",
	       DB_INT(block), DB_INT(BUSY_MAX_RECORD_NS));
}
