/*
 * Runs the finder over the stored blocks of each track, and stores the steps that it finds.
 *
 * A track's row has all that the finder keeps, and is committed with the steps. So a restart loses
 * nothing, and what stays in memory between two searches only saves time. A timeline is searched
 * once no more of its records can come:
 *
 *     until_ns              due_ns                              newest_ns
 *         |--- timeline ------|--------- at least a minute ---------|
 *
 * Time in which a track is silent counts towards that minute. A track that *settles* does not wait:
 * its source has ended or was flushed, or its blocks are about to be deleted.
 *
 * Most timelines have been *searched ahead* by then, and only their results are stored. ahead.c
 * explains that.
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/cpu_clock.h"
#include "daemon/store/steps/load.h"
#include "daemon/store/steps/step_blocks.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

#define MAX_DELAY_NS MINUTE_NS
/* An import sends its records in any order, and may be resumed after it was interrupted. */
#define IMPORT_DELAY_NS HOUR_NS
/* This bounds how long batches wait behind a search. */
#define RECORDS_PER_TRANSACTION (2 * FINDER_MAX_RECORDS)
/* A search ahead writes nothing, and has to keep up with the largest commits. */
#define RECORDS_AHEAD_AT_ONCE (16 * (size_t)FINDER_MAX_RECORDS)
/* Beside its records, a timeline costs as much as this many more. */
#define RECORDS_PER_TIMELINE 4096
/* The search's memory is freed after this long without a timeline. */
#define MEMORY_KEPT_NS MINUTE_NS
#define MAX_LISTED_TRACKS 64

struct track_key {
	int64_t source;
	uint64_t device;
	/* No record that starts before this time can still come. */
	uint64_t horizon_ns;
	bool settles;
	bool ended;
};

/* Once it is known, a trigger keeps it up to date. */
static uint64_t find_longest_block_ns(struct db *db, const struct track_key *key)
{
	uint64_t longest_ns = (uint64_t)DB_VALUE(
		db,
		"SELECT max(end_ns - first_ns) FROM blocks INDEXED BY gpu_blocks_by_end"
		" WHERE family = 0 AND source = ?",
		DB_INT(key->source));
	DB_RUN(db, "UPDATE step_tracks SET longest_block_ns = ? WHERE source = ? AND device = ?",
	       DB_INT(longest_ns), DB_INT(key->source), DB_INT(key->device));
	return longest_ns;
}

static void read_track(struct store *store, const struct track_key *key, struct step_track *track)
{
	struct db *db = &store->db;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT until_ns, finder, max(newest_ns, coalesce(end_ns, 0)), gone_ns,"
			 " longest_block_ns FROM step_tracks LEFT JOIN busy_tracks"
			 " USING (source, device) WHERE source = ? AND device = ?",
			 DB_INT(key->source), DB_INT(key->device));
	*track = (struct step_track){.source = key->source,
				     .device = key->device,
				     .ahead = ahead_find_track(store, key->source, key->device)};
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
		track->longest_block_ns = find_longest_block_ns(db, key);
}

/* Without `pending`, the track has nothing more to search until new records come. */
static void write_track(struct store *store, const struct step_track *track, uint64_t due_ns,
			bool pending, bool ended)
{
	struct db *db = &store->db;
	db_check(db, finder_encode(&track->finder, &store->encoded));
	DB_RUN(db,
	       "UPDATE step_tracks SET until_ns = ?3, due_ns = ?4, pending = ?5,"
	       " settles = settles AND ?5, searched_ns = ?6, finder = iif(?8, NULL, ?7)"
	       " WHERE source = ?1 AND device = ?2",
	       DB_INT(track->source), DB_INT(track->device), DB_INT(track->finder.until_ns),
	       DB_INT(due_ns), DB_INT(pending), DB_INT(store->clock.now_ns),
	       DB_BLOB(store->encoded.data, store->encoded.length), DB_INT(ended && !pending));
	DB_RUN(db,
	       "DELETE FROM step_marks WHERE source = ?1 AND last_ns < (SELECT"
	       " coalesce(min(until_ns) - ?2, ?3) FROM step_tracks WHERE source = ?1"
	       " AND (pending OR finder NOT NULL))",
	       DB_INT(track->source), DB_INT(2 * MAX_DELAY_NS), DB_INT(INT64_MAX));
}

/* Returns false if there is no memory. */
static bool prepare_memory(struct store *store)
{
	store->steps = store->steps ?: calloc(1, sizeof(*store->steps));
	if (!store->steps)
		return false;
	store->steps->used_ns = store->clock.now_ns;
	name_meanings_check(&store->steps->names, store);
	return true;
}

/* How far the search of one track has come in this transaction. */
struct turn {
	const struct track_key *key;
	struct step_track track;
	struct host_blocks host;
	struct step_blocks steps;
	/* The track has records that were not searched, whose timeline ends at due_ns. */
	bool pending;
	uint64_t due_ns;
};

/* Completes a timeline that has its GPU records, and moves the turn past it. */
static void run_finder(struct store *store, struct turn *turn, struct timeline *timeline,
		       struct found_steps *found)
{
	struct finder *finder = &turn->track.finder;
	steps_load_host(store, &turn->host, &turn->track, timeline);
	if (!store->db.failure.code)
		db_check(&store->db, finder_run(finder, timeline, found));
	turn->pending = !timeline->last;
	turn->due_ns =
		finder_next_span(finder, MAX(finder->until_ns, timeline->span.from_ns)).until_ns;
}

static bool is_complete(const struct turn *turn)
{
	return turn->pending && (turn->key->settles || turn->due_ns <= turn->key->horizon_ns);
}

/* Returns a hash of all that the search of the track's next timeline depends on, but blocks. */
static uint64_t hash_inputs(struct store *store, const struct step_track *track,
			    struct time_span span)
{
	uint64_t seed = steps_hash_notes(store, track, span) + track->finder.until_ns;
	db_check(&store->db, finder_encode(&track->finder, &store->encoded));
	return XXH3_64bits_withSeed(store->encoded.data, store->encoded.length, seed);
}

static void restore_finder(const struct early_result *result, struct finder *finder)
{
	finder_decode(
		(struct cursor){.data = result->finder.data, .remaining = result->finder.length},
		result->until_ns, finder);
}

/* Searches the track's next timeline ahead, if that ends by the horizon. Returns the cost. */
static size_t search_timeline_ahead(struct store *store, struct turn *turn)
{
	struct step_track *track = &turn->track;
	struct timeline timeline = {0};
	turn->pending = steps_load_gpu(store, track, &timeline);
	turn->due_ns = turn->pending ? timeline.span.until_ns : track->newest_ns;
	struct early_result *result = is_complete(turn) ? calloc(1, sizeof(*result)) : NULL;
	if (result) {
		result->span = timeline.span;
		result->needs_from_ns = MIN(track->finder.until_ns,
					    steps_host_needed_from_ns(track, timeline.span));
		result->inputs = hash_inputs(store, track, timeline.span);
		run_finder(store, turn, &timeline, &result->found);
		db_check(&store->db, finder_encode(&track->finder, &result->finder));
		result->until_ns = track->finder.until_ns;
		result->due_ns = turn->due_ns;
		ahead_add_result(store, track->ahead, result);
	} else {
		turn->pending = false;
	}
	size_t cost = timeline.count + RECORDS_PER_TIMELINE;
	timeline_release(&timeline);
	return cost;
}

/*
 * Searches a track's newest timelines, and adds to *cost. It does not begin before the stored steps
 * have reached the records that were taken, so that memory which is often lost costs no extra work.
 */
static void search_track_ahead(struct store *store, struct ahead_track *ahead, size_t *cost)
{
	struct db *db = &store->db;
	struct track_key key = {.source = ahead->source,
				.device = ahead->device,
				.horizon_ns = ahead_horizon_ns(store, ahead)};
	int64_t stored_due_ns = DB_VALUE(
		db,
		"SELECT iif(imported, -1, due_ns) FROM step_tracks JOIN sources ON id = source"
		" WHERE source = ? AND device = ? AND source_id NOT NULL",
		DB_INT(key.source), DB_INT(key.device));
	/* An import sends its records in any order. */
	if (stored_due_ns < 0)
		ahead_give_up(ahead);
	if (stored_due_ns < (int64_t)ahead->since_ns ||
	    db_check(db, prepare_memory(store) ? 0 : -ENOMEM) < 0)
		return;
	struct turn turn = {.key = &key};
	read_track(store, &key, &turn.track);
	if (ahead->results)
		restore_finder(ahead->results->prev, &turn.track.finder);
	gpu_reader_forget(&store->steps->reader);
	do {
		*cost += search_timeline_ahead(store, &turn);
		ahead_move_on(store, ahead,
			      (struct time_span){turn.track.finder.until_ns, turn.due_ns});
	} while (turn.pending && ahead_is_due(store, ahead) && !db->failure.code &&
		 *cost < RECORDS_AHEAD_AT_ONCE);
	host_blocks_release(&turn.host);
}

/* Returns whether its budget ended before the work did. */
static bool search_ahead(struct store *store)
{
	size_t cost = 0;
	for (struct ahead_track *ahead = ahead_tracks(store); ahead && cost < RECORDS_AHEAD_AT_ONCE;
	     ahead = ahead->next)
		if (ahead_is_due(store, ahead))
			search_track_ahead(store, ahead, &cost);
	return cost >= RECORDS_AHEAD_AT_ONCE;
}

/* Returns the result for the track's next timeline, or NULL if there is none that still holds. */
static const struct early_result *valid_result(struct store *store, const struct step_track *track)
{
	struct early_result *result = track->ahead ? track->ahead->results : NULL;
	if (!result || result->inputs == hash_inputs(store, track, result->span))
		return result;
	ahead_reject_results(store, track->ahead, result);
	return NULL;
}

/* Does what search_timeline does, for a timeline that was searched ahead. */
static size_t use_result(struct store *store, struct turn *turn, const struct early_result *result)
{
	size_t cost = result->found.count + RECORDS_PER_TIMELINE;
	turn->pending = true;
	turn->due_ns = result->span.until_ns;
	if (is_complete(turn)) {
		step_blocks_add(store, &turn->steps, &result->found);
		restore_finder(result, &turn->track.finder);
		turn->due_ns = result->due_ns;
		ahead_finish_result(store, turn->track.ahead);
	}
	return cost;
}

/* Searches the track's next timeline, if that is complete. Returns the cost, in records. */
static size_t search_timeline(struct store *store, struct turn *turn)
{
	const struct track_key *key = turn->key;
	struct step_track *track = &turn->track;
	const struct early_result *result = valid_result(store, track);
	if (result)
		return use_result(store, turn, result);
	struct timeline timeline = {.ended = key->ended};
	turn->pending = steps_load_gpu(store, track, &timeline);
	turn->due_ns = timeline.span.until_ns;
	if (is_complete(turn)) {
		struct found_steps found = {0};
		timeline.last = key->settles && !timeline.full && track->newest_ns < turn->due_ns;
		run_finder(store, turn, &timeline, &found);
		if (!store->db.failure.code)
			step_blocks_add(store, &turn->steps, &found);
		free(found.items);
	}
	size_t cost = timeline.count + RECORDS_PER_TIMELINE;
	timeline_release(&timeline);
	return cost;
}

static bool budget_is_spent(struct store *store, size_t cost)
{
	return cost >= RECORDS_PER_TRANSACTION || (cost && store_is_full(store));
}

/* Goes on with one track while it can, so that its blocks are decoded once. Adds to *cost. */
static void search_track(struct store *store, const struct track_key *key, size_t *cost)
{
	struct turn turn = {.key = key, .steps = {.source = key->source, .device = key->device}};
	read_track(store, key, &turn.track);
	gpu_reader_forget(&store->steps->reader);
	/* The query decides how far any other track settles, so that has one timeline at a time. */
	bool goes_to_end = key->ended && key->settles;
	do
		*cost += search_timeline(store, &turn);
	while (turn.pending && (goes_to_end || turn.due_ns <= key->horizon_ns) &&
	       !store->db.failure.code && !budget_is_spent(store, *cost));
	host_blocks_release(&turn.host);
	step_blocks_finish(store, &turn.steps);
	write_track(store, &turn.track, turn.due_ns, turn.pending, key->ended);
	struct ahead_track *ahead = turn.track.ahead;
	if (ahead && !turn.pending)
		ahead_remove_track(store, ahead);
	else if (ahead && !ahead->results)
		ahead_move_on(store, ahead,
			      (struct time_span){turn.track.finder.until_ns, turn.due_ns});
}

/*
 * Each query gives a track_key. The time before this daemon started is no silence, since programs
 * kept their records meanwhile. A record from the future must not make all others late.
 */
#define SELECT_TRACKS_BY(index)                                                              \
	"SELECT source, device, horizon_ns, settles, finished, identity FROM (SELECT *,"     \
	" iif(imported, 0, max(min(newest_ns + silent_ns, ?3) - ?4, 0)) AS horizon_ns,"      \
	" asked OR finished OR gone AND silent_ns >= iif(imported, ?5, ?4) AS settles"       \
	" FROM (SELECT source, device, imported, newest_ns, due_ns, searched_ns, until_ns,"  \
	" finished, identity, source_id, uid, settles AS asked, connection IS NULL AS gone," \
	" max(?1 - max(t.arrival_ns, ?2), 0) AS silent_ns"                                   \
	" FROM step_tracks AS t " index " JOIN sources ON id = source"                       \
	" WHERE pending AND source_id NOT NULL))"
/* The index gives the order of the last search, so a list does not read all tracks that wait. */
#define SELECT_TRACKS SELECT_TRACKS_BY("INDEXED BY pending_step_tracks")
#define TIMES_OF(store)                                                                     \
	DB_INT((store)->clock.now_ns), DB_INT((store)->opened_ns), DB_INT((store)->now_ns), \
		DB_INT(MAX_DELAY_NS), DB_INT(IMPORT_DELAY_NS)

struct track_list {
	size_t count;
	struct track_key items[MAX_LISTED_TRACKS];
};

static void list_tracks(struct db *db, sqlite3_stmt *query, source_chooser *chosen,
			const void *context, struct track_list *list)
{
	list->count = 0;
	while (list->count < MAX_LISTED_TRACKS && db_row(db, query)) {
		Kprof__Source *source =
			chosen ? rows_unpack(db, query, 5, &kprof__source__descriptor) : NULL;
		if (!chosen || (source && chosen(source, context)))
			list->items[list->count++] = (struct track_key){
				sqlite3_column_int64(query, 0), db_unsigned(query, 1),
				db_unsigned(query, 2), sqlite3_column_int(query, 3),
				sqlite3_column_int(query, 4)};
		kprof__source__free_unpacked(source, NULL);
	}
	sqlite3_reset(query);
}

void steps_release_memory(struct store *store)
{
	if (!store->steps)
		return;
	name_meanings_release(&store->steps->names);
	gpu_reader_release(&store->steps->reader);
	free(store->steps);
	store->steps = NULL;
}

/* Searches the tracks of a query in turn. Returns whether its budget ended before they did. */
static bool search_tracks(struct store *store, const char *sql, const struct db_argument *arguments,
			  source_chooser *chosen, const void *context)
{
	assert(store_in_transaction(store));
	struct db *db = &store->db;
	blocks_close_all(store);
	uint64_t mark_ns = steps_start_clock(store);
	struct track_list list = {.count = 1};
	bool spent = false;
	for (size_t cost = 0; list.count && !spent;) {
		list_tracks(db, db_query(db, sql, arguments), chosen, context, &list);
		if (list.count && db_check(db, prepare_memory(store) ? 0 : -ENOMEM) < 0)
			break;
		for (size_t i = 0; i < list.count && !(spent = budget_is_spent(store, cost)); i++)
			search_track(store, &list.items[i], &cost);
	}
	steps_stop_clock(store, mark_ns);
	return spent;
}

int store_find_steps(struct store *store, struct store_time time)
{
	int rc = store_begin(store, time);
	if (rc < 0)
		return rc;
	uint64_t mark_ns = steps_start_clock(store);
	bool more = search_ahead(store);
	more |= search_tracks(
		store, SELECT_TRACKS " WHERE settles OR horizon_ns >= due_ns ORDER BY searched_ns",
		DB_ARGUMENTS(TIMES_OF(store)), NULL, NULL);
	ahead_trim(store);
	if (store->steps && store->clock.now_ns - store->steps->used_ns > MEMORY_KEPT_NS)
		steps_release_memory(store);
	rc = store_commit(store);
	steps_stop_clock(store, mark_ns);
	return rc < 0 ? rc : more;
}

uint64_t store_steps_cpu_ns(const struct store *store)
{
	return store->steps_cpu_ns;
}

int store_settle_steps(struct store *store, source_chooser *chosen, const void *context)
{
	bool more = search_tracks(store, SELECT_TRACKS " WHERE asked OR finished",
				  DB_ARGUMENTS(TIMES_OF(store)), chosen, context);
	int rc = store_checked(store);
	return rc < 0 ? rc : more;
}

int store_settle_steps_of(struct store *store, const struct identity *identity)
{
	bool more = search_tracks(
		store, SELECT_TRACKS_BY("") " WHERE finished AND source_id = ?6 AND uid = ?7",
		DB_ARGUMENTS(TIMES_OF(store), DB_BLOB(identity->source_id, SOURCE_ID_BYTES),
			     DB_INT(identity->source->uid)),
		NULL, NULL);
	int rc = store_checked(store);
	return rc < 0 ? rc : more;
}

int store_flush_steps(struct store *store, source_chooser *chosen, const void *context)
{
	assert(store_in_transaction(store));
	struct db *db = &store->db;
	for (struct track_list list = {.count = 1}; list.count;) {
		list_tracks(db,
			    DB_QUERY(db,
				     SELECT_TRACKS " WHERE NOT (asked OR finished OR imported)"
						   " AND (gone OR ?6)",
				     TIMES_OF(store), DB_INT(chosen != NULL)),
			    chosen, context, &list);
		for (size_t i = 0; i < list.count; i++)
			DB_RUN(db,
			       "UPDATE step_tracks SET settles = 1 WHERE source = ? AND device = ?",
			       DB_INT(list.items[i].source), DB_INT(list.items[i].device));
	}
	return store_checked(store);
}

void steps_find_in_block(struct store *store, int64_t block)
{
	search_tracks(
		store,
		"SELECT t.source, device, 0, 1, finished FROM blocks AS b"
		" JOIN step_tracks AS t ON t.source = b.source JOIN sources AS s ON s.id = b.source"
		" WHERE b.id = ?1 AND family <> ?2 AND pending AND until_ns <= b.last_ns"
		" AND source_id NOT NULL",
		DB_ARGUMENTS(DB_INT(block), DB_INT(FAMILY_STEP)), NULL, NULL);
}
