/*
 * The busy command, which says for how long at least one record was running on a GPU.
 *
 * Busy time is the length of a union of intervals, so unlike statistics it cannot simply be added
 * up. A track is one device of one source, and a group is the tracks of one row of the answer: a
 * process on a GPU, or a whole GPU. For each track the store has a busy rollup of every minute and
 * hour. It holds the track's own busy time, and how much of that overlaps with each other source on
 * that GPU.
 *
 * A group's time is the sum of two terms.
 *
 * 1. The time of the blocks up to the busy watermark, which are in the rollups. Each period is read
 * at the coarsest resolution that is exact:
 *
 *   window      |<-------------------------------------->|
 *   hours     |               |###############|               |      # is what is read
 *   minutes   |   |###|###|###|               |###|###|   |   |
 *   blocks      ##                                     ###
 *
 * The sum of a period is that of its tracks, less their overlaps with each other. It is exact
 * unless the window cuts through its records, a track overlaps with a source outside the group,
 * records came too late to be compared with the earlier ones, or a kernel has changed its class. An
 * hour that is not exact is read by the minute, and such a minute from its blocks. If the finer
 * data has been deleted, the sum is used all the same, and a caveat says how it may be wrong. A
 * filter on kernels, classes, kinds or spans rules out the rollups, and then all of this term comes
 * from blocks.
 *
 * 2. The time that only blocks past the watermark cover. Their intervals are gathered in
 * group->unfolded, and those of the folded blocks that they touch are subtracted.
 *
 * Folded blocks are read in order of their start, a slice of time at once. Intervals that have
 * ended are dropped after each slice, so few of them are in memory at once.
 */
#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/attribution.h"
#include "daemon/query/busy_query.h"
#include "daemon/query/commands.h"
#include "daemon/query/reclassed.h"
#include "daemon/query/true_end.h"
#include "daemon/query/true_start.h"
#include "proto/util/array.h"

/* This bounds the memory that counting from blocks takes. */
#define BLOCKS_PER_SLICE 32

static int take_track(void *context, const struct busy_track *stored)
{
	struct track *track;
	int rc = busy_query_find_track(context, (struct track_key){stored->source, stored->device},
				       &track);
	if (rc == 0 && track)
		track->stored = *stored;
	return rc;
}

/* Adds the intervals of the track's selected records in a block to `set`. */
static int add_intervals(struct answer *answer, const struct track *track,
			 const struct block *block, struct interval_set *set, struct window *extent)
{
	uint8_t *measures = malloc(block->name_count + 1);
	int rc = measures ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < block->name_count; i++) {
		struct known_name *name;
		rc = catalog_name(&answer->catalog, block->names[i].id, &name);
		measures[i] = rc == 0 && name->selected
				      ? busy_measures_of(block->names[i].kind, name->class)
				      : 0;
	}
	for (size_t i = 0; rc == 0 && i < track->source->window_count; i++)
		rc = interval_set_add(set, block, measures, track->key.device,
				      track->source->windows[i], extent);
	free(measures);
	return rc;
}

/* Widens each track's extent by a block past the watermark. With `counts`, its time counts too. */
static int add_new_block(struct busy_query *query, int64_t source, const struct block *block,
			 bool counts)
{
	struct interval_set uncounted = {0};
	int rc = 0;
	for (struct device_walk walk = {0}; rc == 0 && device_walk_next(&walk, block);) {
		struct track *track;
		rc = busy_query_find_track(query, (struct track_key){source, walk.device}, &track);
		if (rc < 0 || !track)
			continue;
		rc = add_intervals(query->answer, track, block,
				   counts ? &track->group->unfolded : &uncounted,
				   &track->unfolded_extent);
		track->stored.left_out =
			window_hull(track->stored.left_out, busy_left_out(block, walk.device));
	}
	interval_set_release(&uncounted);
	return rc;
}

static int take_new_block(void *context, const struct block_row *row)
{
	struct busy_query *query = context;
	struct known_source *source;
	int rc = catalog_source(&query->answer->catalog, row->source, &source);
	if (rc < 0 || !source->selected || row->family != FAMILY_GPU)
		return rc;
	struct block block;
	rc = block_filter_read_parts(query->answer, row, ATTRIBUTION_PARTS, &block);
	/* The wall time is that of all records, also of those that --range is about to remove. */
	if (rc == 0 && selection_uses(&query->answer->selection, FILTER_RANGE))
		rc = add_new_block(query, row->source, &block, false);
	if (rc == 0)
		rc = attribution_filter_block(query->answer, source, &block);
	if (rc == 0)
		rc = add_new_block(query, row->source, &block, true);
	block_release(&block);
	return rc;
}

static int read_folded_block(struct answer *answer, const struct busy_block *folded,
			     struct interval_set *set)
{
	struct block_row row = {.id = folded->id,
				.first_ns = folded->reach.from_ns,
				.last_ns = folded->reach.until_ns - 1};
	struct block block;
	int rc = snapshot_check(answer->snapshot);
	if (rc < 0)
		return rc;
	rc = block_filter_read_parts(answer, &row, ATTRIBUTION_PARTS, &block);
	const struct track *track = folded->owner;
	if (rc == 0)
		rc = attribution_filter_block(answer, track->source, &block);
	if (rc == 0)
		rc = add_intervals(answer, track, &block, set, NULL);
	block_release(&block);
	return rc;
}

/*
 * Adds the busy time within the slice to `ns`: that of `folded`, or if `unfolded` is given,
 * what `unfolded` has and `folded` lacks. It then drops what `folded` has up to the slice's end.
 */
static int count_slice(uint64_t ns[BUSY_MEASURE_COUNT], struct interval_set *folded,
		       const struct interval_set *unfolded, struct window slice)
{
	struct intervals rest = {0};
	int rc = interval_set_settle(folded);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++) {
		if (unfolded)
			rc = intervals_subtract(interval_set_of(unfolded, measure),
						interval_set_of(folded, measure), slice, &rest);
		ns[measure] += intervals_length_ns(
			unfolded ? &rest : interval_set_of(folded, measure), slice);
	}
	intervals_release(&rest);
	return rc == 0 ? interval_set_forget(folded, slice.until_ns) : rc;
}

/*
 * Calls count_slice for each slice of the window, with the intervals of the group's folded blocks.
 */
static int count_slices(struct answer *answer, const struct busy_group *group,
			const struct interval_set *unfolded, struct window window,
			uint64_t ns[BUSY_MEASURE_COUNT])
{
	assert(answer->has_snapshot);
	struct intervals whole = {.items = &window, .count = !window_is_empty(window)};
	const struct intervals *wanted = unfolded ? interval_set_of(unfolded, BUSY_ANY) : &whole;
	struct busy_blocks blocks = {0};
	int rc = 0;
	for (struct track *track = group->tracks; rc == 0 && track; track = track->next_in_group)
		if (intervals_touch(wanted, track->stored.extent))
			rc = snapshot_find_busy_blocks(answer->snapshot, track->key.source, wanted,
						       track, &blocks);
	busy_blocks_sort(&blocks);

	struct interval_set folded = {0};
	struct window rest = window;
	for (size_t i = 0; rc == 0 && i < blocks.count; i++) {
		if (i % BLOCKS_PER_SLICE == 0) {
			uint64_t next_ns = MAX(rest.from_ns,
					       MIN(rest.until_ns, blocks.items[i].reach.from_ns));
			rc = count_slice(ns, &folded, unfolded,
					 (struct window){rest.from_ns, next_ns});
			rest.from_ns = next_ns;
		}
		if (rc == 0)
			rc = read_folded_block(answer, &blocks.items[i], &folded);
	}
	if (rc == 0)
		rc = count_slice(ns, &folded, unfolded, rest);
	interval_set_release(&folded);
	free(blocks.items);
	return rc;
}

/* Calls count_slices for each of the group's intervals in the window. */
static int count_from_blocks(struct answer *answer, struct busy_group *group,
			     const struct interval_set *unfolded, struct window window)
{
	int rc = 0;
	while (rc == 0 && !window_is_empty(window)) {
		struct window part =
			window_overlap(window, busy_group_interval_at(group, window.from_ns));
		window.from_ns = part.until_ns;
		rc = snapshot_check(answer->snapshot);
		if (rc < 0 ||
		    (unfolded && !intervals_touch(interval_set_of(unfolded, BUSY_ANY), part)))
			continue;
		uint64_t *ns;
		rc = busy_group_times_in(answer, group, part, &ns);
		if (rc == 0)
			rc = count_slices(answer, group, unfolded, part, ns);
	}
	return rc;
}

/* The rollup of one track in one period. */
struct track_rollup {
	const struct track *track;
	struct window period;
	uint64_t minutes_gone_ns;
	struct busy_rollup rollup;
};

struct track_rollups {
	struct answer *answer;
	const struct track *track;
	struct track_rollup *items;
	size_t count;
	size_t capacity;
};

static int take_rollup(void *context, const struct busy_row *row)
{
	struct track_rollups *rollups = context;
	if (ARRAY_RESERVE(rollups->items, rollups->capacity, rollups->count + 1) < 0)
		return -ENOMEM;
	struct track_rollup *entry = &rollups->items[rollups->count];
	*entry = (struct track_rollup){rollups->track, row->period, row->minutes_gone_ns,
				       BUSY_ROLLUP_EMPTY};
	int rc = busy_rollup_decode(row->encoded, row->period.from_ns, &entry->rollup);
	if (rc == 0 && known_source_touches(rollups->track->source, entry->rollup.extent))
		rollups->count++;
	else
		busy_rollup_release(&entry->rollup);
	coverage_note(&rollups->answer->coverage, CAVEAT_DAMAGED_ROLLUP, rc == -EBADMSG,
		      row->period);
	return rc == -EBADMSG ? 0 : rc;
}

static int by_period(const void *left, const void *right)
{
	uint64_t a = ((const struct track_rollup *)left)->period.from_ns;
	uint64_t b = ((const struct track_rollup *)right)->period.from_ns;
	return (a > b) - (a < b);
}

static int read_rollups(struct track_rollups *rollups, const struct busy_group *group, bool hourly,
			struct window window)
{
	assert(rollups->answer->has_snapshot);
	int rc = 0;
	for (rollups->track = group->tracks; rc == 0 && rollups->track;
	     rollups->track = rollups->track->next_in_group)
		if (!window_is_empty(window_overlap(rollups->track->stored.extent, window)))
			rc = snapshot_each_busy_row(rollups->answer->snapshot,
						    &rollups->track->stored, hourly, window,
						    take_rollup, rollups);
	if (rollups->count)
		qsort(rollups->items, rollups->count, sizeof(*rollups->items), by_period);
	return rc;
}

static void track_rollups_release(struct track_rollups *rollups)
{
	for (size_t i = 0; i < rollups->count; i++)
		busy_rollup_release(&rollups->items[i].rollup);
	free(rollups->items);
}

/* A group's rollups of one period, added up. */
struct period_sum {
	struct window period;
	struct window extent;
	uint64_t ns[BUSY_MEASURE_COUNT];
	bool may_overcount;
	/* A track overlaps with a source outside the group, which may hide an overlap within it. */
	bool may_overlap;
	/* It may count a kernel in a class that the kernel no longer has. */
	bool reclassed;
	bool minutes_gone;
	bool blocks_gone;
};

static bool has_source(const struct track_rollup *rollups, size_t count, int64_t source)
{
	for (size_t i = 0; i < count; i++)
		if (rollups[i].track->key.source == source)
			return true;
	return false;
}

static void add_to_sum(struct period_sum *sum, const struct track_rollup *rollups, size_t count,
		       size_t which)
{
	const struct track_rollup *entry = &rollups[which];
	uint64_t ns[BUSY_MEASURE_COUNT];
	memcpy(ns, entry->rollup.ns, sizeof(ns));
	for (size_t i = 0; count > 1 && i < entry->rollup.overlap_count; i++) {
		const struct busy_overlap *overlap = &entry->rollup.overlaps[i];
		/* One user's answer must not depend on the records of another. */
		if (overlap->other_user && !entry->track->group->several_users)
			continue;
		bool within = has_source(rollups, count, overlap->source);
		sum->may_overlap |= !within;
		for (int measure = 0; within && measure < BUSY_MEASURE_COUNT; measure++)
			ns[measure] -= MIN(ns[measure], overlap->ns[measure]);
	}
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		sum->ns[measure] += ns[measure];
	sum->extent = window_hull(sum->extent, entry->rollup.extent);
	sum->may_overcount |= entry->rollup.may_overcount;
}

/* Adds up the period of the rollup at *next, and moves *next to the following period. */
static struct period_sum sum_period(const struct track_rollups *rollups, size_t *next,
				    struct window window)
{
	const struct track_rollup *first = &rollups->items[*next];
	size_t count = 0;
	for (; *next < rollups->count && by_period(first, &rollups->items[*next]) == 0; ++*next)
		count++;
	struct period_sum sum = {.period = first->period, .extent = WINDOW_NONE};
	for (size_t i = 0; i < count; i++) {
		add_to_sum(&sum, first, count, i);
		struct window wanted = window_overlap(window, first[i].rollup.extent);
		sum.minutes_gone |= first[i].minutes_gone_ns > wanted.from_ns;
		sum.blocks_gone |=
			!window_is_empty(window_overlap(first[i].track->stored.gone, wanted));
	}
	return sum;
}

static bool sum_is_exact(const struct period_sum *sum, struct window window)
{
	return window_covers(window, sum->extent) && !sum->may_overlap && !sum->may_overcount &&
	       !sum->reclassed;
}

static int count_period(struct answer *answer, struct busy_group *group,
			const struct period_sum *sum)
{
	struct window window = busy_group_clip(group, answer->selection.window);
	if (!sum_is_exact(sum, window) && !sum->blocks_gone)
		return count_from_blocks(answer, group, NULL, window_overlap(window, sum->period));

	struct coverage *coverage = &answer->coverage;
	coverage_note(coverage, CAVEAT_WIDENED, !window_covers(window, sum->extent), sum->period);
	coverage_note(coverage, CAVEAT_BUSY_SHARED, sum->may_overlap, sum->period);
	coverage_note(coverage, CAVEAT_BUSY_LATE, sum->may_overcount, sum->period);
	coverage_note(coverage, CAVEAT_BUSY_RECLASSED, sum->reclassed, sum->period);
	group->wall = window_hull(group->wall, busy_group_clip(group, sum->extent));
	uint64_t *ns;
	int rc = busy_group_times_in(answer, group, sum->period, &ns);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		ns[measure] += MIN(sum->ns[measure], window_length_ns(sum->extent));
	return rc;
}

static int count_minutes(struct answer *answer, struct busy_group *group,
			 const struct period_sum *hour)
{
	struct window window =
		busy_group_clip(group, window_overlap(answer->selection.window, hour->period));
	struct track_rollups rollups = {.answer = answer};
	int rc = read_rollups(&rollups, group, false, window);
	for (size_t next = 0; rc == 0 && next < rollups.count;) {
		struct period_sum sum = sum_period(&rollups, &next, window);
		sum.reclassed = hour->reclassed;
		rc = count_period(answer, group, &sum);
	}
	track_rollups_release(&rollups);
	return rc;
}

static int count_hours(struct answer *answer, struct busy_group *group)
{
	struct window window = busy_group_clip(group, answer->selection.window);
	struct track_rollups rollups = {.answer = answer};
	int rc = read_rollups(&rollups, group, true, window);
	for (size_t next = 0; rc == 0 && next < rollups.count;) {
		size_t first = next;
		struct period_sum sum = sum_period(&rollups, &next, window);
		for (size_t i = first; rc == 0 && !sum.reclassed && i < next; i++)
			rc = reclassed_find(answer, rollups.items[i].track->key.source, sum.period,
					    &sum.reclassed);
		if (rc < 0)
			break;
		if ((sum_is_exact(&sum, window) && group->interval_ns != MINUTE_NS) ||
		    sum.minutes_gone)
			rc = count_period(answer, group, &sum);
		else
			rc = count_minutes(answer, group, &sum);
	}
	track_rollups_release(&rollups);
	return rc;
}

/* Notes what cannot be known of the track, since its records are gone. */
static void note_gone(const struct busy_query *query, const struct track *track)
{
	struct coverage *coverage = &query->answer->coverage;
	const struct intervals *unfolded = interval_set_of(&track->group->unfolded, BUSY_ANY);
	for (size_t i = 0; i < track->source->window_count; i++) {
		struct window gone = window_overlap(track->stored.gone, track->source->windows[i]);
		if (query->needs_records)
			coverage_note_window(coverage, CAVEAT_RECORDS_GONE, gone);
		else
			coverage_note(coverage, CAVEAT_BUSY_LATE, intervals_touch(unfolded, gone),
				      intervals_hull(unfolded, gone));
	}
}

static int count_group(const struct busy_query *query, struct busy_group *group)
{
	struct answer *answer = query->answer;
	int rc = interval_set_settle(&group->unfolded);
	if (rc < 0)
		return rc;
	for (struct track *track = group->tracks; track; track = track->next_in_group) {
		uint64_t horizon_ns = busy_query_horizon_ns(query, track);
		rc = horizon_ns ? true_end_find(answer, track, horizon_ns) : 0;
		if (rc == 0)
			rc = true_start_find(answer, track);
		if (rc < 0)
			return rc;
		busy_query_add_wall_time(query, track, clock_wall_ns());
		note_gone(query, track);
	}
	struct window wall = group->wall;
	rc = query->needs_records ? count_from_blocks(answer, group, NULL, wall)
				  : count_hours(answer, group);
	if (rc == 0)
		rc = count_from_blocks(answer, group, &group->unfolded, wall);
	interval_set_release(&group->unfolded);
	return rc;
}

int busy_query_gather(struct answer *answer, void *context)
{
	struct busy_query *query = context;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	if (rc == 0)
		rc = coverage_scan(&answer->coverage, &answer->catalog);
	if (rc == 0)
		rc = snapshot_each_busy_track(answer->snapshot, answer->selection.window,
					      take_track, query);
	/* Blocks outside the window are read too, since they show that a process was idle. */
	if (rc == 0)
		rc = snapshot_each_new_busy_block(answer->snapshot, WINDOW_ALL, take_new_block,
						  query);
	for (struct busy_group *group = query->groups; rc == 0 && group; group = group->hh.next)
		rc = count_group(query, group);
	return rc;
}

int answer_busy(struct answer *answer)
{
	struct busy_query query;
	int rc = busy_query_begin(&query, answer);
	if (rc == 0)
		rc = answer_read(answer, busy_query_gather, &query);
	return busy_query_end(&query, rc);
}
