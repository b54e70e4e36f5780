/*
 * Searches the timelines of running jobs a little behind their newest records, and leaves the
 * results with ahead.c. It changes no step in the file.
 *
 * A track that is not followed *catches up*: its stored blocks are searched ahead, and what is left
 * of them is read in the last of those turns. From then on its reader is given each new block.
 *
 * Batches wait behind this search, so all tracks share one budget. store_find_steps renews it, and
 * each new record gives back a little more than its own search costs.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/store/steps/cpu_clock.h"
#include "daemon/store/steps/memory.h"
#include "daemon/store/steps/turn.h"

#define BUDGET (8 * (size_t)FINDER_MAX_RECORDS)
/* Catching up leaves some of it to followed tracks, whose records take memory while they wait. */
#define CATCH_UP_BUDGET (BUDGET / 2)
/* Each turn of catching up decodes some blocks again, so it needs enough to be worth that. */
#define MAX_COST_TO_CATCH_UP (CATCH_UP_BUDGET / 2)

static size_t cost_of(const struct store *store)
{
	return store->steps ? store->steps->ahead_cost : 0;
}

/* Searches the next timeline if that ends by the horizon, and returns whether it did. */
static bool search_timeline(struct store *store, struct turn *turn, uint64_t horizon_ns)
{
	struct ahead_track *ahead = turn->ahead;
	const struct finder *finder = &turn->track.finder;
	struct timeline timeline = {0};
	bool has_records = turn_load(store, turn, &timeline);
	struct early_result *result = has_records && timeline.span.until_ns <= horizon_ns
					      ? calloc(1, sizeof(*result))
					      : NULL;
	if (result) {
		struct time_span span = timeline.span;
		*result = (struct early_result){
			.span = span,
			.needs_from_ns = MIN(finder->until_ns,
					     steps_host_needed_from_ns(finder, span.from_ns)),
			.finder_before = ahead->results ? ahead->results->prev->finder_after
							: turn_encode_finder(store, turn),
			.host_from_ns = finder_host_from_ns(finder, span.from_ns)};
		result->notes = steps_hash_notes(store, ahead->source, span, result->host_from_ns);
		size_t searched = turn_run(store, turn, &timeline, &result->found);
		ahead->unsearched -= MIN(ahead->unsearched, searched);
		result->finder_after = turn_encode_finder(store, turn);
		buffer_append(&result->finder, store->encoded.data, store->encoded.length);
		db_check(&store->db, result->finder.failed ? -ENOMEM : 0);
		result->until_ns = finder->until_ns;
		ahead_add_result(store, ahead, result);
		if (!ahead->reader.follows)
			ahead->next_timeline = next_timeline_of(finder, finder->until_ns);
	} else {
		ahead->unsearched = 0;
		ahead->next_timeline = (struct next_timeline){has_records ? timeline.span.until_ns
									  : ahead->newest_ns,
							      finder_max_records(finder)};
	}
	store->steps->ahead_cost += timeline.count + RECORDS_PER_TIMELINE;
	timeline_release(&timeline);
	return result && !store->db.failure.code;
}

static void begin_turn(struct store *store, struct ahead_track *ahead, struct turn *turn)
{
	turn_begin(store, ahead->source, ahead->device, turn);
	if (ahead->results)
		turn_restore(turn, ahead->results->prev);
}

static void search_followed(struct store *store, struct ahead_track *ahead, uint64_t horizon_ns)
{
	struct turn turn;
	begin_turn(store, ahead, &turn);
	/* Only a damaged row can take the finder back to records that the reader has dropped. */
	if (turn.track.finder.until_ns < ahead->reader.from_ns)
		ahead_stop_following(ahead);
	while (cost_of(store) < BUDGET && ahead_is_due(ahead, horizon_ns) &&
	       search_timeline(store, &turn, horizon_ns))
		continue;
	turn_end(&turn);
}

/* The track takes over the reader that the turn has used, and leaves its memory for the next turn.
 */
static void begin_following(struct store *store, struct turn *turn)
{
	struct ahead_track *ahead = turn->ahead;
	struct gpu_reader *reader = &store->steps->reader;
	ahead->catches_up = false;
	if (!steps_load_rest(store, reader, &turn->track))
		return;
	ahead->reader = *reader;
	*reader = (struct gpu_reader){0};
	ahead->reader.follows = true;
	record_list_shrink(&ahead->reader.list, &reader->list);
}

/* A track whose timelines stay long even at their full size is left to search.c. */
static void catch_up(struct store *store, struct ahead_track *ahead, uint64_t horizon_ns)
{
	struct turn turn;
	begin_turn(store, ahead, &turn);
	const struct finder *finder = &turn.track.finder;
	for (bool goes_on = true; goes_on;) {
		uint64_t from_ns = finder->until_ns;
		bool is_searched = search_timeline(store, &turn, horizon_ns);
		if (!finder_is_brief(finder))
			ahead->catches_up = is_searched
						    ? finder->until_ns == from_ns
						    : ahead->next_timeline.until_ns > horizon_ns;
		else if (!is_searched)
			begin_following(store, &turn);
		goes_on = is_searched && cost_of(store) < CATCH_UP_BUDGET &&
			  ahead_may_catch_up(store, ahead, horizon_ns);
	}
	turn_end(&turn);
}

/* The source is 0 for all of them. */
static void search_tracks(struct store *store, int64_t source)
{
	for (struct ahead_track *ahead = ahead_tracks(store); ahead && cost_of(store) < BUDGET;
	     ahead = ahead->next) {
		if (source && ahead->source != source)
			continue;
		uint64_t horizon_ns = MIN(ahead_horizon_ns(store, ahead),
					  blocks_open_from_ns(store, ahead->source));
		bool catches_up = cost_of(store) < MAX_COST_TO_CATCH_UP &&
				  ahead_may_catch_up(store, ahead, horizon_ns);
		if ((!catches_up && !ahead_is_due(ahead, horizon_ns)) || !step_memory_of(store))
			continue;
		uint64_t mark_ns = steps_start_clock(store);
		if (catches_up)
			catch_up(store, ahead, horizon_ns);
		else
			search_followed(store, ahead, horizon_ns);
		steps_stop_clock(store, mark_ns);
	}
}

void steps_search_source_ahead(struct store *store, int64_t source)
{
	search_tracks(store, source);
}

bool steps_search_ahead(struct store *store)
{
	if (store->steps)
		store->steps->ahead_cost = 0;
	search_tracks(store, 0);
	return cost_of(store) >= MAX_COST_TO_CATCH_UP;
}
