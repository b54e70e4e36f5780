/* Runs the finder on a track's records, from memory if the track is followed. */
#include "daemon/store/steps/turn.h"

#include "daemon/store/steps/memory.h"
#include "proto/util/hash.h"

/* Once it is known, a trigger keeps it up to date. */
static uint64_t find_longest_block_ns(struct db *db, const struct step_track *track)
{
	uint64_t longest_ns = (uint64_t)DB_VALUE(
		db,
		"SELECT max(end_ns - first_ns) FROM blocks INDEXED BY gpu_blocks_by_end"
		" WHERE family = 0 AND source = ?",
		DB_INT(track->source));
	DB_RUN(db, "UPDATE step_tracks SET longest_block_ns = ? WHERE source = ? AND device = ?",
	       DB_INT(longest_ns), DB_INT(track->source), DB_INT(track->device));
	return longest_ns;
}

static void read_track(struct db *db, struct step_track *track)
{
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT until_ns, finder, max(newest_ns, coalesce(end_ns, 0)), gone_ns,"
			 " longest_block_ns FROM step_tracks LEFT JOIN busy_tracks"
			 " USING (source, device) WHERE source = ? AND device = ?",
			 DB_INT(track->source), DB_INT(track->device));
	if (!db_row(db, query))
		return;
	finder_decode(db_blob(db, query, 1), db_unsigned(query, 0), &track->finder);
	track->newest_ns = db_unsigned(query, 2);
	if (db_unsigned(query, 3) > track->finder.until_ns)
		finder_skip_to(&track->finder, db_unsigned(query, 3));
	bool knows_longest = sqlite3_column_type(query, 4) != SQLITE_NULL;
	track->longest_block_ns = db_unsigned(query, 4);
	sqlite3_reset(query);
	if (!knows_longest)
		track->longest_block_ns = find_longest_block_ns(db, track);
}

void turn_begin(struct store *store, int64_t source, uint64_t device, struct turn *turn)
{
	*turn = (struct turn){.track = {.source = source, .device = device},
			      .ahead = ahead_find_track(store, source, device)};
	read_track(&store->db, &turn->track);
	gpu_reader_forget(&store->steps->reader);
}

void turn_end(struct turn *turn)
{
	host_blocks_release(&turn->host);
}

static bool is_followed(const struct turn *turn)
{
	return turn->ahead && turn->ahead->reader.follows &&
	       turn->ahead->reader.from_ns <= turn->track.finder.until_ns;
}

bool turn_load(struct store *store, struct turn *turn, struct timeline *timeline)
{
	if (is_followed(turn))
		return steps_load_gpu(store, &turn->ahead->reader, &turn->track, timeline);
	store->steps->reader_used_ns = store->clock.now_ns;
	return steps_load_gpu(store, &store->steps->reader, &turn->track, timeline);
}

size_t turn_run(struct store *store, struct turn *turn, struct timeline *timeline,
		struct found_steps *found)
{
	struct finder *finder = &turn->track.finder;
	bool followed = is_followed(turn);
	steps_load_host(store, followed ? &turn->ahead->host : &turn->host, &turn->track, timeline);
	if (store->db.failure.code || db_check(&store->db, finder_run(finder, timeline, found)) < 0)
		return 0;
	size_t searched = timeline_find(timeline, finder->until_ns);
	uint64_t host_from_ns = steps_host_needed_from_ns(finder, finder->until_ns);
	host_blocks_trim(&turn->host, host_from_ns, 0);
	if (followed)
		ahead_move_on(turn->ahead, finder, host_from_ns);
	return searched;
}

void turn_restore(struct turn *turn, const struct early_result *result)
{
	finder_decode(
		(struct cursor){.data = result->finder.data, .remaining = result->finder.length},
		result->until_ns, &turn->track.finder);
}

uint64_t turn_encode_finder(struct store *store, const struct turn *turn)
{
	struct buffer *out = &store->encoded;
	db_check(&store->db, finder_encode(&turn->track.finder, out));
	return XXH3_64bits_withSeed(out->data, out->length, turn->track.finder.until_ns);
}
