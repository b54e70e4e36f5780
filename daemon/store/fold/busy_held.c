/*
 * Collects the intervals of new blocks for each track.
 *
 * Most tracks have a GPU to themselves, and their records come nearly in order. Then only the
 * intervals at both ends can overlap anything, and those between are summed up as blocks come:
 *
 *     old records   == = ====
 *     new records         == = = == === = == = = === == = ==
 *     held                ==|----------- sums ----------|= ==
 *
 * If something overlaps the sums after all, their intervals are read again from the blocks.
 */
#include "daemon/store/fold/busy_held.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"

/* This bounds the intervals held here, and by a query of the blocks past the watermark. */
#define MAX_RECORDS (1U << 19)
/* Fewer intervals than this are not worth summing up. */
#define MIN_SUMMED_INTERVALS 4096
#define ROUNDS_WITHOUT_SUMS 32

static uint8_t measures_of_name(struct busy_fold *fold, const struct block_name *name)
{
	const struct cached_name *known = name_cache_find(fold->names, fold->store, name->id);
	return busy_measures_of(name->kind, known ? known->class : CLASS_OTHER);
}

/* Returns each name's measure in an array that the caller frees, or NULL after a failure. */
static uint8_t *measures_of_block(struct busy_fold *fold, const struct block *block)
{
	uint8_t *measures = malloc(block->name_count);
	if (!measures)
		db_check(&fold->store->db, -ENOMEM);
	for (size_t i = 0; measures && i < block->name_count; i++)
		measures[i] = measures_of_name(fold, &block->names[i]);
	return measures;
}

struct fold_track *busy_find_track(struct busy_fold *fold, struct fold_track_key key)
{
	struct fold_track *track;
	HASH_FIND(hh, fold->tracks, &key, sizeof(key), track);
	if (track)
		return track;
	track = malloc(sizeof(*track));
	if (track) {
		*track = (struct fold_track){
			.key = key, .extent = WINDOW_NONE, .left_out = WINDOW_NONE};
		HASH_ADD(hh, fold->tracks, key, sizeof(key), track);
	}
	if (!track || !HASH_ADDED(track)) {
		free(track);
		db_check(&fold->store->db, -ENOMEM);
		return NULL;
	}
	struct fold_track *written;
	HASH_FIND(hh, fold->written, &key, sizeof(key), written);
	if (written && written->rounds_without_sums)
		track->rounds_without_sums = written->rounds_without_sums - 1;
	return track;
}

static void track_free(struct fold_track *track)
{
	interval_set_release(&track->added);
	interval_set_release(&track->old);
	intervals_release(&track->unknown);
	free(track->uuid);
	free(track);
}

static size_t interval_count(const struct interval_set *set)
{
	return set->sets[BUSY_COMPUTE].count + set->sets[BUSY_COMMUNICATION].count +
	       set->sets[BUSY_COPY].count;
}

/* Sums up the time between the track's old records and until_ns. */
static void sum_up(struct busy_fold *fold, struct fold_track *track, uint64_t until_ns)
{
	struct db *db = &fold->store->db;
	if (track->rounds_without_sums || interval_count(&track->added) < MIN_SUMMED_INTERVALS)
		return;
	if (!track->sums.count) {
		uint64_t old_end_ns = (uint64_t)DB_VALUE(
			db,
			"SELECT end_ns FROM blocks INDEXED BY gpu_blocks_by_end WHERE family = 0"
			" AND source = ? AND id <= ? ORDER BY end_ns DESC",
			DB_INT(track->key.source), DB_INT(fold->last_old_block));
		uint64_t from_ns = MAX(old_end_ns, track->extent.from_ns);
		track->sums.window = (struct window){from_ns, from_ns};
	}
	/* Records that come in any order would have all intervals sorted again for each block. */
	if (until_ns > track->sums.window.until_ns)
		db_check(db, busy_sums_take(&track->sums, &track->added, until_ns));
}

void busy_fold_add(struct busy_fold *fold, int64_t source, int64_t id, const struct block *block,
		   struct extent extent)
{
	fold->record_count += block->records.count;
	uint64_t device = records_value(&block->records, COLUMN_DEVICE, 0);
	struct fold_track *track = busy_find_track(fold, (struct fold_track_key){source, device});
	uint8_t *measures = track ? measures_of_block(fold, block) : NULL;
	if (!measures)
		return;
	sum_up(fold, track, extent.first_ns);
	db_check(&fold->store->db, interval_set_add(&track->added, block, measures, device,
						    WINDOW_ALL, &track->extent));
	track->first_block = track->first_block ?: id;
	track->last_block = id;
	if (extent.end_ns - extent.first_ns > BUSY_MAX_RECORD_NS)
		track->left_out = window_hull(track->left_out, busy_left_out(block, device));
	free(measures);
}

bool busy_fold_is_full(const struct busy_fold *fold)
{
	return fold->record_count >= MAX_RECORDS;
}

bool busy_read_block(struct busy_fold *fold, int64_t id, uint64_t device, struct window within,
		     struct interval_set *set)
{
	struct store *store = fold->store;
	struct block block;
	store->codec.unwanted_columns = ~CODEC_TIMES;
	int rc = rows_read_block(&store->db, &store->codec, id, &block);
	store->codec.unwanted_columns = 0;
	uint8_t *measures = rc == 0 ? measures_of_block(fold, &block) : NULL;
	if (measures)
		db_check(&store->db, interval_set_add(set, &block, measures, device, within, NULL));
	free(measures);
	block_release(&block);
	return rc != -EBADMSG;
}

static bool shares_gpu(const struct busy_fold *fold, const struct fold_track *track)
{
	if (!track->uuid)
		return false;
	for (const struct fold_track *peer = fold->tracks; peer; peer = peer->hh.next)
		if (peer != track && peer->uuid && strcmp(peer->uuid, track->uuid) == 0)
			return true;
	return DB_VALUE(&fold->store->db,
			"SELECT 1 FROM busy_tracks WHERE uuid = ? AND end_ns > ? AND first_ns < ?"
			" AND (source, device) <> (?, ?)",
			DB_TEXT(track->uuid), DB_INT(track->sums.window.from_ns),
			DB_INT(track->sums.window.until_ns), DB_INT(track->key.source),
			DB_INT(track->key.device));
}

void busy_check_sums(struct busy_fold *fold, struct fold_track *track)
{
	struct db *db = &fold->store->db;
	struct window window = track->sums.window;
	if (!track->sums.count || db_check(db, interval_set_settle(&track->added)) < 0)
		return;
	if (!intervals_touch(interval_set_of(&track->added, BUSY_ANY), window) &&
	    !intervals_touch(&track->unknown, window) && !shares_gpu(fold, track))
		return;
	track->sums.count = 0;
	track->rounds_without_sums = ROUNDS_WITHOUT_SUMS;
	sqlite3_stmt *query = DB_QUERY(db,
				       "SELECT id, first_ns, end_ns FROM blocks NOT INDEXED"
				       " WHERE id BETWEEN ? AND ? AND source = ? AND family = 0",
				       DB_INT(track->first_block), DB_INT(track->last_block),
				       DB_INT(track->key.source));
	while (db_row(db, query)) {
		struct window part = window_overlap(
			window, (struct window){db_unsigned(query, 1), db_unsigned(query, 2)});
		if (!window_is_empty(part) &&
		    !busy_read_block(fold, sqlite3_column_int64(query, 0), track->key.device, part,
				     &track->added))
			track->left_out = window_hull(track->left_out, part);
	}
}

void busy_end_round(struct busy_fold *fold)
{
	HASH_RELEASE(fold->written, track_free);
	fold->written = fold->tracks;
	fold->tracks = NULL;
	fold->record_count = 0;
}

void busy_fold_release(struct busy_fold *fold)
{
	busy_end_round(fold);
	HASH_RELEASE(fold->written, track_free);
}
