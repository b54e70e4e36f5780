/*
 * Takes each GPU block as it is stored, so that the search need not decode it. There are too
 * many to hold for a minute. So search.c searches them a little behind the newest record, and only
 * the results wait for that minute:
 *
 *     stored steps      results                          blocks
 *     --------------|---------|---------|---------|---------------|--- lag ---|
 *                                                 next_span                 newest_ns
 *
 * A result must be just what the search of the stored blocks would give when its time has come:
 *
 *     a record comes that starts before its end    it is rejected here, and the lag is doubled
 *     a block that it needed is deleted            the track is forgotten here
 *     the finder, marks, gaps or losses differ     search.c sees that from its hash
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

/* Programs send about once a second. */
#define MIN_LAG_NS (2 * SECOND_NS)
/* With this lag, searching ahead would gain nothing. */
#define USELESS_LAG_NS MINUTE_NS
#define MAX_TRACKS 256
/* A track is forgotten after this long without a block, as when it was cleared. */
#define TRACK_KEPT_NS (5 * MINUTE_NS)
/* A node counts as quiet up to the first of these `recent_bytes`, and as flooded from the second.
 */
#define QUIET_BYTES (320U << 10)
#define FLOODED_BYTES (3U << 20)
#define QUIET_BLOCK_BYTES (3U << 20)
#define MAX_BLOCK_BYTES (48U << 20)
/* A search is due at once when this many bytes of blocks have come. */
#define FRESH_BLOCK_BYTES (8U << 20)
#define MAX_RESULT_BYTES (4U << 20)

struct ahead {
	struct ahead_track *tracks;
	size_t track_count;
	size_t block_bytes;
	size_t result_bytes;
	/* This many bytes of blocks have come since the last search. */
	size_t fresh_bytes;
	/* This counts the bytes that came, held or not. It is halved in each second. */
	uint64_t recent_bytes;
	uint64_t second;
	/* The tracks hold for this epoch of the store, and for these classes. */
	uint64_t epoch;
	char class_patterns[CLASS_PATTERNS_BYTES];
};

static void remove_block(struct ahead *ahead, struct ahead_track *track, struct recent_block *block)
{
	DL_DELETE(track->blocks, block);
	track->block_bytes -= block->bytes;
	ahead->block_bytes -= block->bytes;
	free(block->records);
	free(block);
}

static size_t bytes_of_result(const struct early_result *result)
{
	return sizeof(*result) + result->found.count * sizeof(struct step) + result->finder.length;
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

void ahead_remove_track(struct store *store, struct ahead_track *track)
{
	struct ahead *ahead = store->ahead;
	while (track->blocks)
		remove_block(ahead, track, track->blocks);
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

struct ahead_track *ahead_tracks(struct store *store)
{
	const struct ahead *ahead = store->ahead;
	if (ahead && ahead->epoch == store->epoch &&
	    strcmp(ahead->class_patterns, store->class_patterns) == 0)
		return ahead->tracks;
	steps_forget_ahead(store);
	return NULL;
}

struct ahead_track *ahead_find_track(struct store *store, int64_t source, uint64_t device)
{
	struct ahead_track *track = ahead_tracks(store);
	while (track && (track->source != source || track->device != device))
		track = track->next;
	return track;
}

const struct recent_block *ahead_find_block(const struct ahead_track *track, int64_t id)
{
	const struct recent_block *block = track ? track->blocks : NULL;
	while (block && block->id < id)
		block = block->next;
	return block && block->id == id ? block : NULL;
}

uint64_t ahead_horizon_ns(const struct store *store, const struct ahead_track *track)
{
	if (track->lag_ns >= USELESS_LAG_NS || store->ahead->result_bytes > MAX_RESULT_BYTES)
		return 0;
	return track->newest_ns - MIN(track->newest_ns, track->lag_ns);
}

bool ahead_is_due(const struct store *store, const struct ahead_track *track)
{
	uint64_t horizon_ns = ahead_horizon_ns(store, track);
	if (track->blocks && track->next_span.until_ns <= horizon_ns)
		return true;
	/* A timeline also ends when it is full. */
	size_t records = 0;
	for (const struct recent_block *block = track->blocks; block; block = block->next)
		if (block->extent.first_ns >= track->next_span.from_ns &&
		    block->extent.last_ns < horizon_ns)
			records += packed_records_count(block->records);
	return records > FINDER_MAX_RECORDS;
}

void ahead_move_on(struct store *store, struct ahead_track *track, struct time_span next_span)
{
	track->next_span = next_span;
	for (struct recent_block *block = track->blocks, *next; block && track->blocks;
	     block = next) {
		next = block->next;
		if (block->extent.end_ns < next_span.from_ns)
			remove_block(store->ahead, track, block);
	}
}

void ahead_give_up(struct ahead_track *track)
{
	track->lag_ns = UINT64_MAX;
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
		track->lag_ns = MAX(track->lag_ns - track->lag_ns / 32, MIN_LAG_NS);
}

void ahead_reject_results(struct store *store, struct ahead_track *track,
			  struct early_result *first)
{
	track->next_span = first->span;
	for (struct early_result *next; first && track->results; first = next) {
		next = first->next;
		remove_result(store->ahead, track, first);
	}
	if (track->lag_ns < USELESS_LAG_NS)
		track->lag_ns *= 2;
}

void ahead_trim(struct store *store)
{
	struct ahead_track *tracks = ahead_tracks(store), *track, *next;
	DL_FOREACH_SAFE (tracks, track, next)
		if (store->clock.now_ns - track->arrival_ns > TRACK_KEPT_NS)
			ahead_remove_track(store, track);
	struct ahead *ahead = store->ahead;
	if (!ahead)
		return;
	uint64_t second = store->clock.now_ns / SECOND_NS;
	ahead->recent_bytes >>= MIN(second - ahead->second, 63);
	ahead->second = second;
	ahead->fresh_bytes = 0;
}

bool store_steps_are_due(const struct store *store)
{
	return store->ahead && store->ahead->fresh_bytes >= FRESH_BLOCK_BYTES;
}

/* Returns NULL if there is no room for it. */
static struct ahead_track *add_track(struct store *store, int64_t source, uint64_t device,
				     uint64_t since_ns)
{
	static const struct finder new_finder;
	if (!store->ahead && (store->ahead = calloc(1, sizeof(*store->ahead)))) {
		store->ahead->epoch = store->epoch;
		store->ahead->second = store->clock.now_ns / SECOND_NS;
		memcpy(store->ahead->class_patterns, store->class_patterns, CLASS_PATTERNS_BYTES);
	}
	struct ahead *ahead = store->ahead;
	struct ahead_track *track =
		ahead && ahead->track_count < MAX_TRACKS ? malloc(sizeof(*track)) : NULL;
	if (!track)
		return NULL;
	*track = (struct ahead_track){.source = source,
				      .device = device,
				      .since_ns = since_ns,
				      .lag_ns = MIN_LAG_NS,
				      .next_span = finder_next_span(&new_finder, since_ns)};
	DL_APPEND(ahead->tracks, track);
	ahead->track_count++;
	return track;
}

/* Returns NULL if there is no memory, or the records cannot be packed. */
static struct recent_block *pack_block(int64_t id, const struct block *block, struct extent extent)
{
	size_t bytes = sizeof(struct recent_block) + block->name_count * sizeof(*block->names) +
		       block->shape_count * sizeof(uint32_t);
	struct packed_records *records = packed_records_new(&block->records);
	struct recent_block *recent = records ? malloc(bytes) : NULL;
	if (!recent) {
		free(records);
		return NULL;
	}
	*recent =
		(struct recent_block){.id = id,
				      .extent = extent,
				      .bytes = bytes + packed_records_bytes(records),
				      .records = records,
				      .shape_names = (uint32_t *)&recent->names[block->name_count],
				      .shape_count = block->shape_count,
				      .name_count = block->name_count};
	memcpy(recent->names, block->names, block->name_count * sizeof(*block->names));
	for (size_t i = 0; i < block->shape_count; i++)
		recent->shape_names[i] = block->shapes[i].name;
	return recent;
}

/*
 * Returns how much the blocks may take. All of a quiet node's fit a little room, and a flooded
 * daemon needs its time more than its memory. A node in between, with 80,000 kernels a second,
 * would need 19 MB to save a thousandth of a core, so it holds none.
 */
static size_t room_bytes(const struct ahead *ahead)
{
	if (ahead->recent_bytes <= QUIET_BYTES)
		return QUIET_BLOCK_BYTES;
	return MIN(2 * (ahead->recent_bytes - MIN(ahead->recent_bytes, FLOODED_BYTES)),
		   MAX_BLOCK_BYTES);
}

static void take_gpu_block(struct store *store, int64_t source, int64_t id,
			   const struct block *block, struct extent extent)
{
	const uint64_t *devices = block->records.columns[COLUMN_DEVICE];
	if (devices && values_varying_bits(devices, block->records.count))
		return;
	uint64_t device = records_value(&block->records, COLUMN_DEVICE, 0);
	struct ahead_track *track = ahead_find_track(store, source, device)
					    ?: add_track(store, source, device, extent.first_ns);
	if (!track)
		return;
	track->newest_ns = MAX(track->newest_ns, extent.last_ns);
	track->arrival_ns = store->clock.now_ns;
	struct ahead *ahead = store->ahead;
	if (track->lag_ns >= USELESS_LAG_NS)
		return;
	size_t bytes = block->records.count * PACKED_RECORD_BYTES +
		       block->name_count * sizeof(*block->names);
	ahead->fresh_bytes += bytes;
	ahead->recent_bytes += bytes;
	if (ahead->block_bytes >= room_bytes(ahead))
		return;
	struct recent_block *recent = pack_block(id, block, extent);
	if (!recent)
		return;
	DL_APPEND(track->blocks, recent);
	track->block_bytes += recent->bytes;
	ahead->block_bytes += recent->bytes;
}

void steps_take_block(struct store *store, int64_t source, int64_t id, const struct block *block,
		      struct extent extent)
{
	enum family family = block_family(block);
	if (family == FAMILY_STEP || family == FAMILY_COLLECTIVE)
		return;
	for (struct ahead_track *track = ahead_tracks(store); track; track = track->next) {
		struct early_result *result = track->source == source ? track->results : NULL;
		while (result && result->span.until_ns <= extent.first_ns)
			result = result->next;
		if (result)
			ahead_reject_results(store, track, result);
	}
	if (family != FAMILY_GPU)
		return;
	uint64_t mark_ns = steps_start_clock(store);
	take_gpu_block(store, source, id, block, extent);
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
	DL_FOREACH_SAFE (tracks, track, next)
		if (track->source == sqlite3_column_int64(query, 0) && track->results &&
		    track->results->needs_from_ns <= db_unsigned(query, 1))
			ahead_remove_track(store, track);
	sqlite3_reset(query);
}
