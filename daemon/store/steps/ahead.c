/*
 * *Follows* running jobs: their records go to a reader as they are stored, so that the search need
 * not decode them. They are too many to hold for a minute. So search_ahead.c searches them a little
 * behind the newest one, and only the results wait for that minute:
 *
 *     stored steps      results                          reader
 *     --------------|---------|---------|---------|---------------|--- lag ---|
 *                                                 next_timeline             newest_ns
 *
 * A result must be just what the search of the stored blocks would give when its time has come:
 *
 *     a record comes that starts before its end    it is rejected here, and the lag is doubled
 *     a block that it needed is deleted            the track is forgotten here
 *     the finder, marks, gaps or losses differ     search.c sees that from its hashes
 *     a rollback, another writer, or new classes   all tracks are forgotten here
 *
 * The ids of blocks and sources are never used twice, so what is left of them does no harm.
 */
#include "daemon/store/steps/ahead.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/store/steps/cpu_clock.h"
#include "daemon/store/steps/load.h"
#include "daemon/store/steps/memory.h"

#define MIN_LAG_NS (20 * MILLISECOND_NS)
/* The lag grows with how late records come. Past this, it does so only when a result is wrong. */
#define MAX_LEARNED_LAG_NS (4 * SECOND_NS)
/* With this lag, searching ahead would gain nothing. */
#define USELESS_LAG_NS MINUTE_NS
#define MAX_TRACKS 256
/* A track is forgotten after this long without a block, as when it was cleared. */
#define TRACK_KEPT_NS (5 * MINUTE_NS)
/* Tracks are followed while all together hold less than this, and catch up with some to spare. */
#define MAX_HELD_BYTES (32U << 20)
/* This is the limit for a track with long timelines, and for all if only a few would fit. */
#define SMALL_HELD_BYTES (8U << 20)
#define MANY_TRACKS 32
/* Each timeline has some work for each name that its reader has ever had. */
#define MAX_NAMES 16384
#define MAX_RESULT_BYTES (8U << 20)
/* A new record adds this much to the budget of search_ahead.c. */
#define BUDGET_PER_RECORD 2

struct ahead {
	struct ahead_track *tracks;
	size_t track_count;
	size_t result_bytes;
	/* A source has ended since the last search, and holds much memory until the next one. */
	bool has_ended;
	/* By the store's clock, tracks were last forgotten at this time, if it is not 0. */
	uint64_t forgotten_ns;
	/* No track is told to catch up before this time. */
	uint64_t pause_until_ns;
	/* The tracks hold for this epoch of the store, and for these classes. */
	uint64_t epoch;
	char class_patterns[CLASS_PATTERNS_BYTES];
};

static size_t bytes_of_result(const struct early_result *result)
{
	return sizeof(*result) + result->found.count * sizeof(struct step) +
	       result->finder.capacity;
}

static void remove_result(struct ahead *ahead, struct ahead_track *track,
			  struct early_result *result)
{
	DL_DELETE(track->results, result);
	ahead->result_bytes -= bytes_of_result(result);
	free(result->found.items);
	buffer_release(&result->finder);
	free(result);
}

void ahead_stop_following(struct ahead_track *track)
{
	gpu_reader_release(&track->reader);
	host_blocks_release(&track->host);
}

void ahead_remove_track(struct store *store, struct ahead_track *track)
{
	struct ahead *ahead = store->ahead;
	ahead_stop_following(track);
	while (track->results)
		remove_result(ahead, track, track->results);
	DL_DELETE(ahead->tracks, track);
	ahead->track_count--;
	free(track);
}

void steps_forget_ahead(struct store *store)
{
	while (store->ahead && store->ahead->tracks)
		ahead_remove_track(store, store->ahead->tracks);
	free(store->ahead);
	store->ahead = NULL;
}

/*
 * Catching up searches a minute of records, which is in vain if the track is forgotten before their
 * steps are stored. Retention can cause that every second, so it pauses while that keeps happening.
 */
static void forget_track(struct store *store, struct ahead_track *track)
{
	struct ahead *ahead = store->ahead;
	uint64_t now_ns = store->clock.now_ns;
	if (ahead->forgotten_ns && ahead->forgotten_ns < now_ns &&
	    now_ns - ahead->forgotten_ns < MINUTE_NS)
		ahead->pause_until_ns = now_ns + MINUTE_NS;
	ahead->forgotten_ns = now_ns;
	ahead_remove_track(store, track);
}

struct ahead_track *ahead_tracks(struct store *store)
{
	struct ahead *ahead = store->ahead;
	if (ahead && (ahead->epoch != store->epoch ||
		      strcmp(ahead->class_patterns, store->class_patterns) != 0)) {
		while (ahead->tracks)
			forget_track(store, ahead->tracks);
		ahead->epoch = store->epoch;
		memcpy(ahead->class_patterns, store->class_patterns, CLASS_PATTERNS_BYTES);
	}
	return ahead ? ahead->tracks : NULL;
}

struct ahead_track *ahead_find_track(struct store *store, int64_t source, uint64_t device)
{
	struct ahead_track *track = ahead_tracks(store);
	while (track && (track->source != source || track->device != device))
		track = track->next;
	return track;
}

uint64_t ahead_horizon_ns(const struct store *store, const struct ahead_track *track)
{
	if (track->lag_ns >= USELESS_LAG_NS || store->ahead->result_bytes > MAX_RESULT_BYTES)
		return 0;
	return track->newest_ns - MIN(track->newest_ns, track->lag_ns);
}

bool ahead_is_due(struct ahead_track *track, uint64_t horizon_ns)
{
	struct record_list *list = &track->reader.list;
	if (!track->reader.follows || !list->count)
		return false;
	if (track->next_timeline.until_ns <= horizon_ns)
		return true;
	if (list->count <= track->next_timeline.max_records)
		return false;
	if (record_list_sort(list) < 0) {
		ahead_stop_following(track);
		return false;
	}
	size_t most = times_find(list->records.starts_ns, list->count, track->reader.from_ns) +
		      track->next_timeline.max_records;
	return most < list->count && list->records.starts_ns[most] < horizon_ns;
}

static size_t held_bytes(const struct ahead *ahead)
{
	size_t bytes = 0;
	for (const struct ahead_track *track = ahead->tracks; track; track = track->next)
		bytes += gpu_reader_bytes(&track->reader) + track->host.bytes;
	return bytes;
}

static size_t max_held_bytes(const struct ahead *ahead)
{
	return ahead->track_count > MANY_TRACKS ? SMALL_HELD_BYTES : MAX_HELD_BYTES;
}

static bool is_long(const struct ahead_track *track)
{
	return track->next_timeline.max_records == FINDER_MAX_RECORDS;
}

bool ahead_may_catch_up(const struct store *store, const struct ahead_track *track,
			uint64_t horizon_ns)
{
	bool is_due = !is_long(track) || track->next_timeline.until_ns <= horizon_ns ||
		      track->unsearched > FINDER_MAX_RECORDS + BLOCK_MAX_RECORDS;
	return track->catches_up && !track->reader.follows && horizon_ns && is_due &&
	       held_bytes(store->ahead) < max_held_bytes(store->ahead) / 8 * 7;
}

void ahead_move_on(struct ahead_track *track, const struct finder *finder, uint64_t host_from_ns)
{
	struct record_list *list = &track->reader.list;
	size_t running = steps_drop_searched(&track->reader, finder);
	uint64_t first_ns =
		running < list->count ? list->records.starts_ns[running] : finder->until_ns;
	track->next_timeline = next_timeline_of(finder, first_ns);
	if (list->used > 3 * MAX(list->count, track->next_timeline.max_records)) {
		struct record_list emptied;
		record_list_shrink(list, &emptied);
		record_list_release(&emptied);
	}
	uint64_t lowest_id = list->count ? UINT64_MAX : 0;
	for (size_t i = 0, count = track->host.items ? list->count : 0; i < count; i++)
		lowest_id = MIN(lowest_id, list->records.correlations[i]);
	host_blocks_trim(&track->host, host_from_ns, lowest_id);
}

void ahead_note_stored(const struct store *store, struct ahead_track *track,
		       const struct finder *finder)
{
	track->next_timeline = next_timeline_of(finder, finder->until_ns);
	track->unsearched = 0;
	track->catches_up =
		finder_is_brief(finder) && store->clock.now_ns >= store->ahead->pause_until_ns;
}

void ahead_add_result(struct store *store, struct ahead_track *track, struct early_result *result)
{
	DL_APPEND(track->results, result);
	store->ahead->result_bytes += bytes_of_result(result);
}

void ahead_finish_result(struct store *store, struct ahead_track *track)
{
	remove_result(store->ahead, track, track->results);
	if (track->lag_ns < USELESS_LAG_NS)
		track->lag_ns = MAX(track->lag_ns - track->lag_ns / 64, MIN_LAG_NS);
}

void ahead_reject_results(struct store *store, struct ahead_track *track,
			  struct early_result *first)
{
	for (struct early_result *next; first && track->results; first = next) {
		next = first->next;
		remove_result(store->ahead, track, first);
	}
	if (track->lag_ns < USELESS_LAG_NS)
		track->lag_ns *= 2;
	track->catches_up |= track->reader.follows;
	ahead_stop_following(track);
}

bool store_steps_are_due(const struct store *store)
{
	return store->ahead &&
	       (store->ahead->has_ended || store->ahead->result_bytes > MAX_RESULT_BYTES / 2);
}

void ahead_note_goodbye(struct store *store, int64_t source)
{
	for (const struct ahead_track *track = ahead_tracks(store); track; track = track->next)
		store->ahead->has_ended |=
			track->source == source && track->reader.list.used > BLOCK_MAX_RECORDS;
}

void ahead_trim(struct store *store)
{
	struct ahead_track *tracks = ahead_tracks(store), *track, *next;
	DL_FOREACH_SAFE (tracks, track, next)
		if (store->clock.now_ns - track->arrival_ns > TRACK_KEPT_NS)
			ahead_remove_track(store, track);
	if (store->ahead)
		store->ahead->has_ended = false;
}

/* Returns NULL if there is no room for it, and for an import, whose records come in any order. */
static struct ahead_track *add_track(struct store *store, int64_t source, uint64_t device,
				     int64_t block, uint64_t first_ns)
{
	static const struct finder new_finder;
	if (!store->ahead && (store->ahead = calloc(1, sizeof(*store->ahead)))) {
		store->ahead->epoch = store->epoch;
		memcpy(store->ahead->class_patterns, store->class_patterns, CLASS_PATTERNS_BYTES);
	}
	struct ahead *ahead = store->ahead;
	if (!ahead || ahead->track_count == MAX_TRACKS ||
	    !DB_VALUE(&store->db,
		      "SELECT NOT imported FROM step_tracks WHERE source = ? AND device = ?",
		      DB_INT(source), DB_INT(device)))
		return NULL;
	struct ahead_track *track = malloc(sizeof(*track));
	if (!track)
		return NULL;
	*track = (struct ahead_track){
		.source = source,
		.device = device,
		.lag_ns = MIN_LAG_NS,
		.next_timeline = next_timeline_of(&new_finder, first_ns),
		.reader.follows = !DB_VALUE(
			&store->db,
			"SELECT 1 FROM blocks WHERE source = ? AND family = 0 AND id <> ?",
			DB_INT(source), DB_INT(block))};
	DL_APPEND(ahead->tracks, track);
	ahead->track_count++;
	return track;
}

/* Deals with new records of the track's source, which start from first_ns on. */
static void note_arrival(struct store *store, struct ahead_track *track, uint64_t first_ns)
{
	struct early_result *result = track->results;
	while (result && result->span.until_ns <= first_ns)
		result = result->next;
	if (result)
		ahead_reject_results(store, track, result);
	uint64_t late_ns =
		MIN(track->newest_ns - MIN(track->newest_ns, first_ns), MAX_LEARNED_LAG_NS);
	track->lag_ns = MAX(track->lag_ns, late_ns + late_ns / 8);
}

static bool has_room(const struct store *store, const struct ahead_track *track)
{
	const struct record_list *list = &track->reader.list;
	return list->count <= FINDER_MAX_RECORDS && list->name_count < MAX_NAMES &&
	       held_bytes(store->ahead) <
		       (is_long(track) ? SMALL_HELD_BYTES : max_held_bytes(store->ahead));
}

static void take_gpu_block(struct store *store, int64_t source, int64_t id,
			   const struct block *block, struct extent extent)
{
	uint64_t device = records_value(&block->records, COLUMN_DEVICE, 0);
	struct ahead_track *track =
		ahead_find_track(store, source, device)
			?: add_track(store, source, device, id, extent.first_ns);
	if (!track)
		return;
	note_arrival(store, track, extent.first_ns);
	track->newest_ns = MAX(track->newest_ns, extent.last_ns);
	track->arrival_ns = store->clock.now_ns;
	track->unsearched += block->records.count;
	if (store->steps)
		store->steps->ahead_cost -=
			MIN(store->steps->ahead_cost, BUDGET_PER_RECORD * block->records.count);
	if (track->reader.follows &&
	    (!has_room(store, track) || !step_memory_of(store) ||
	     gpu_reader_add(&track->reader, store, &store->steps->names, block) < 0)) {
		ahead_stop_following(track);
		track->catches_up = is_long(track);
	}
}

static void take_host_block(struct store *store, int64_t source, int64_t id,
			    const struct block *block, struct extent extent)
{
	struct time_span starts = {extent.first_ns, extent.last_ns + 1};
	for (struct ahead_track *track = ahead_tracks(store); track; track = track->next) {
		if (track->source != source)
			continue;
		bool is_needed = track->reader.follows || track->results;
		struct host_block *taken =
			is_needed && step_memory_of(store)
				? host_block_new(store, &store->steps->names, id, block, starts)
				: NULL;
		if (taken)
			note_arrival(store, track, taken->first_ns);
		if (taken && track->reader.follows)
			host_blocks_add(&track->host, taken);
		else
			host_block_free(taken);
	}
}

void steps_take_block(struct store *store, int64_t source, int64_t id,
		      const struct block_parts *parts)
{
	enum family family = block_family(&parts->whole);
	if (family == FAMILY_STEP || family == FAMILY_COLLECTIVE)
		return;
	uint64_t mark_ns = steps_start_clock(store);
	for (size_t i = 0; i < parts->count; i++) {
		struct block_part part = block_parts_get(parts, i);
		if (family == FAMILY_GPU)
			take_gpu_block(store, source, id, &part.block, part.extent);
		else
			take_host_block(store, source, id, &part.block, part.extent);
	}
	steps_stop_clock(store, mark_ns);
}

void steps_note_deleted(struct store *store, int64_t block)
{
	struct ahead_track *tracks = ahead_tracks(store), *track, *next;
	if (!tracks)
		return;
	sqlite3_stmt *query = DB_QUERY(
		&store->db, "SELECT source, end_ns FROM blocks WHERE id = ? AND family <> ?",
		DB_INT(block), DB_INT(FAMILY_STEP));
	if (!db_row(&store->db, query))
		return;
	uint64_t end_ns = db_unsigned(query, 1);
	DL_FOREACH_SAFE (tracks, track, next)
		if (track->source == sqlite3_column_int64(query, 0) &&
		    ((track->results && track->results->needs_from_ns <= end_ns) ||
		     (track->reader.follows && track->reader.from_ns <= end_ns)))
			forget_track(store, track);
	sqlite3_reset(query);
}
