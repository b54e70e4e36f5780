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
#include "daemon/store/steps/memory.h"
#include "daemon/store/steps/step_blocks.h"
#include "daemon/store/steps/turn.h"
#include "proto/util/clock.h"

#define MAX_DELAY_NS MINUTE_NS
/* An import sends its records in any order, and may be resumed after it was interrupted. */
#define IMPORT_DELAY_NS HOUR_NS
/* This bounds how long batches wait behind a search. */
#define RECORDS_PER_TRANSACTION (2 * FINDER_MAX_RECORDS)
#define MAX_LISTED_TRACKS 64

struct track_key {
	int64_t source;
	uint64_t device;
	/*
	 * No record that starts before this time can still come. If the track settles, it is
	 * searched until the finder has passed this time.
	 */
	uint64_t horizon_ns;
	bool settles;
	bool ended;
};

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

/* How far the search of one track has come in this transaction. */
struct progress {
	const struct track_key *key;
	struct turn turn;
	struct step_blocks steps;
	/* The track has records that were not searched. */
	bool pending;
	/* Its next timeline begins at about the first of these times, and may end at the second. */
	struct time_span next_span;
};

/* Returns whether a timeline that ends so is to be stored now, if the finder is at finder_ns. */
static bool is_complete(const struct track_key *key, uint64_t finder_ns, uint64_t until_ns)
{
	return (key->settles ? finder_ns : until_ns) <= key->horizon_ns;
}

/* Returns the first early result that is not stored now, or NULL. Rejects those that are wrong. */
static struct early_result *check_results(struct store *store, struct progress *progress,
					  size_t *cost)
{
	struct ahead_track *ahead = progress->turn.ahead;
	uint64_t finder = turn_encode_finder(store, &progress->turn);
	uint64_t finder_ns = progress->turn.track.finder.until_ns;
	for (struct early_result *result = ahead->results; result; result = result->next) {
		bool follows_on = result->finder_before == finder;
		if (follows_on && (!is_complete(progress->key, finder_ns, result->span.until_ns) ||
				   *cost >= RECORDS_PER_TRANSACTION))
			return result;
		if (!follows_on ||
		    result->notes != steps_hash_notes(store, ahead->source, result->span,
						      result->host_from_ns)) {
			ahead_reject_results(store, ahead, result);
			break;
		}
		finder = result->finder_after;
		finder_ns = result->until_ns;
		*cost += result->found.count + RECORDS_PER_TIMELINE;
	}
	return NULL;
}

/* Stores the early results that are due and still hold. Returns whether a later one waits. */
static bool use_results(struct store *store, struct progress *progress, size_t *cost)
{
	struct ahead_track *ahead = progress->turn.ahead;
	if (!ahead || !ahead->results)
		return false;
	const struct early_result *waiting = check_results(store, progress, cost);
	while (ahead->results && ahead->results != waiting) {
		step_blocks_add(store, &progress->steps, &ahead->results->found);
		if (ahead->results->next == waiting)
			turn_restore(&progress->turn, ahead->results);
		ahead_finish_result(store, ahead);
	}
	if (waiting)
		progress->next_span = waiting->span;
	return waiting;
}

/* Searches the track's next timeline if that is complete, and returns whether it was. */
static bool search_timeline(struct store *store, struct progress *progress, size_t *cost)
{
	const struct track_key *key = progress->key;
	struct turn *turn = &progress->turn;
	struct timeline timeline = {.ended = key->ended};
	progress->pending = turn_load(store, turn, &timeline);
	struct time_span span = progress->next_span = timeline.span;
	const struct finder *finder = &turn->track.finder;
	bool complete = progress->pending && is_complete(key, finder->until_ns, span.until_ns);
	if (complete) {
		struct found_steps found = {0};
		timeline.last =
			key->settles && !timeline.full && turn->track.newest_ns < span.until_ns;
		turn_run(store, turn, &timeline, &found);
		if (!store->db.failure.code)
			step_blocks_add(store, &progress->steps, &found);
		free(found.items);
		progress->pending = !timeline.last;
		progress->next_span = finder_next_span(finder, MAX(finder->until_ns, span.from_ns));
		/* The next one is likely to be full after as long. */
		if (timeline.full && finder->until_ns > span.from_ns)
			progress->next_span.until_ns =
				MIN(progress->next_span.until_ns,
				    finder->until_ns + (span.until_ns - span.from_ns));
	}
	*cost += timeline.count + RECORDS_PER_TIMELINE;
	timeline_release(&timeline);
	return complete;
}

static bool budget_is_spent(struct store *store, size_t cost)
{
	return cost >= RECORDS_PER_TRANSACTION || (cost && store_is_full(store));
}

/* Goes on with one track while it can, so that its blocks are decoded once. Adds to *cost. */
static void search_track(struct store *store, const struct track_key *key, size_t *cost)
{
	struct progress progress = {.key = key,
				    .steps = {.source = key->source, .device = key->device},
				    .pending = true};
	struct turn *turn = &progress.turn;
	turn_begin(store, key->source, key->device, turn);
	struct ahead_track *ahead = turn->ahead;
	const struct finder *finder = &turn->track.finder;
	bool goes_on = !use_results(store, &progress, cost);
	while (goes_on)
		goes_on = search_timeline(store, &progress, cost) && progress.pending &&
			  is_complete(key, finder->until_ns, progress.next_span.until_ns) &&
			  !store->db.failure.code && !budget_is_spent(store, *cost);
	turn_end(turn);
	step_blocks_finish(store, &progress.steps);
	/* Brief timelines wait for each other, since a block of a few steps costs as much as many.
	 */
	struct time_span next = progress.next_span;
	write_track(store, &turn->track,
		    MAX(next.until_ns, finder_next_span(finder, next.from_ns).until_ns),
		    progress.pending, key->ended);
	if (ahead && !progress.pending)
		ahead_remove_track(store, ahead);
	else if (ahead && !ahead->reader.follows && !ahead->results)
		ahead_note_stored(store, ahead, finder);
}

/*
 * Each query gives a track_key, in which -1 is the highest time. The time before this daemon
 * started is no silence, since programs kept their records meanwhile. A record from the future must
 * not make all others late.
 */
#define SELECT_TRACKS_BY(index)                                                              \
	"SELECT source, device, iif(settles, -1, horizon_ns), settles, finished, identity"   \
	" FROM (SELECT *,"                                                                   \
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
		if (list.count && !step_memory_of(store))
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
	bool more = steps_search_ahead(store);
	more |= search_tracks(
		store, SELECT_TRACKS " WHERE settles OR horizon_ns >= due_ns ORDER BY searched_ns",
		DB_ARGUMENTS(TIMES_OF(store)), NULL, NULL);
	ahead_trim(store);
	step_memory_trim(store);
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
		"SELECT t.source, device, b.last_ns, 1, finished FROM blocks AS b"
		" JOIN step_tracks AS t ON t.source = b.source JOIN sources AS s ON s.id = b.source"
		" WHERE b.id = ?1 AND family <> ?2 AND pending AND until_ns <= b.last_ns"
		" AND source_id NOT NULL",
		DB_ARGUMENTS(DB_INT(block), DB_INT(FAMILY_STEP)), NULL, NULL);
}
