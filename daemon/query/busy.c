/*
 * The busy command. Each period is read at the coarsest resolution that is exact: an hour, its
 * minutes, or their blocks. To that comes the time that only blocks past the watermark cover.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"
#include "daemon/query/busy_query.h"
#include "daemon/query/commands.h"
#include "proto/util/array.h"

/* Bounds the memory that counting from blocks takes. */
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

/* Adds the track's selected records in a block. */
static int cover_track(struct answer *answer, const struct track *track, const struct block *block,
		       struct interval_set *set, struct window *extent)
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

static int take_new_block(void *context, const struct block_row *row)
{
	struct busy_query *query = context;
	struct known_source *source;
	int rc = catalog_source(&query->answer->catalog, row->source, &source);
	if (rc < 0 || !source->selected || row->family != FAMILY_GPU)
		return rc;
	struct block block;
	rc = block_filter_read(query->answer, row, &block);
	for (struct device_walk walk = {0}; rc == 0 && device_walk_next(&walk, &block);) {
		struct track *track;
		rc = busy_query_find_track(query, (struct track_key){row->source, walk.device},
					   &track);
		if (rc < 0 || !track)
			continue;
		rc = cover_track(query->answer, track, &block, &track->group->unfolded,
				 &track->unfolded_extent);
		track->stored.left_out =
			window_hull(track->stored.left_out, busy_left_out(&block, walk.device));
	}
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
	rc = block_filter_read(answer, &row, &block);
	if (rc == 0)
		rc = cover_track(answer, folded->owner, &block, set, NULL);
	block_release(&block);
	return rc;
}

/* Adds what the slice has: of `unfolded` and not of `folded`, or without `unfolded`, of `folded`.
 */
static int count_slice(struct busy_group *group, struct interval_set *folded,
		       const struct interval_set *unfolded, struct window slice)
{
	struct intervals rest = {0};
	int rc = interval_set_settle(folded);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++) {
		if (unfolded)
			rc = intervals_subtract(interval_set_of(unfolded, measure),
						interval_set_of(folded, measure), slice, &rest);
		group->ns[measure] += intervals_length_ns(
			unfolded ? &rest : interval_set_of(folded, measure), slice);
	}
	intervals_release(&rest);
	return rc == 0 ? interval_set_forget(folded, slice.until_ns) : rc;
}

/* count_slice for all of the window, with the group's folded blocks. */
static int count_from_blocks(struct answer *answer, struct busy_group *group,
			     const struct interval_set *unfolded, struct window window)
{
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
			uint64_t next_ns = MAX(rest.from_ns, blocks.items[i].reach.from_ns);
			rc = count_slice(group, &folded, unfolded,
					 (struct window){rest.from_ns, next_ns});
			rest.from_ns = next_ns;
		}
		if (rc == 0)
			rc = read_folded_block(answer, &blocks.items[i], &folded);
	}
	if (rc == 0)
		rc = count_slice(group, &folded, unfolded, rest);
	interval_set_release(&folded);
	free(blocks.items);
	return rc;
}

/* The rollup of one track in one period. */
struct part {
	const struct track *track;
	struct window period;
	uint64_t minutes_gone_ns;
	struct busy_rollup rollup;
};

struct parts {
	struct answer *answer;
	const struct track *track;
	struct part *items;
	size_t count;
	size_t capacity;
};

static int take_part(void *context, const struct busy_row *row)
{
	struct parts *parts = context;
	if (ARRAY_RESERVE(parts->items, parts->capacity, parts->count + 1) < 0)
		return -ENOMEM;
	struct part *part = &parts->items[parts->count];
	*part = (struct part){parts->track, row->period, row->minutes_gone_ns, BUSY_ROLLUP_EMPTY};
	int rc = busy_rollup_decode(row->encoded, row->period.from_ns, &part->rollup);
	if (rc == 0 && known_source_touches(parts->track->source, part->rollup.extent))
		parts->count++;
	else
		busy_rollup_release(&part->rollup);
	coverage_note(&parts->answer->coverage, CAVEAT_DAMAGED_ROLLUP, rc == -EBADMSG, row->period);
	return rc == -EBADMSG ? 0 : rc;
}

static int compare_parts(const void *left, const void *right)
{
	uint64_t a = ((const struct part *)left)->period.from_ns;
	uint64_t b = ((const struct part *)right)->period.from_ns;
	return (a > b) - (a < b);
}

static int read_parts(struct parts *parts, const struct busy_group *group, bool hourly,
		      struct window window)
{
	int rc = 0;
	for (parts->track = group->tracks; rc == 0 && parts->track;
	     parts->track = parts->track->next_in_group)
		if (!window_is_empty(window_overlap(parts->track->stored.extent, window)))
			rc = snapshot_each_busy_row(parts->answer->snapshot, &parts->track->stored,
						    hourly, window, take_part, parts);
	if (parts->count)
		qsort(parts->items, parts->count, sizeof(*parts->items), compare_parts);
	return rc;
}

static void parts_release(struct parts *parts)
{
	for (size_t i = 0; i < parts->count; i++)
		busy_rollup_release(&parts->items[i].rollup);
	free(parts->items);
}

/* A group's rollups of one period, added up. */
struct sum {
	struct window period;
	struct window extent;
	uint64_t ns[BUSY_MEASURE_COUNT];
	bool doubtful;
	/* Time that was shared with a track outside the group may be shared within it too. */
	bool may_overlap;
	bool minutes_gone;
	bool blocks_gone;
};

static bool has_source(const struct part *parts, size_t count, int64_t source)
{
	for (size_t i = 0; i < count; i++)
		if (parts[i].track->key.source == source)
			return true;
	return false;
}

static void add_part(struct sum *sum, const struct part *parts, size_t count, size_t which)
{
	const struct part *part = &parts[which];
	uint64_t ns[BUSY_MEASURE_COUNT];
	memcpy(ns, part->rollup.ns, sizeof(ns));
	for (size_t i = 0; count > 1 && i < part->rollup.overlap_count; i++) {
		const struct busy_overlap *share = &part->rollup.overlaps[i];
		/* So nothing in one user's answer depends on the work of another. */
		if (share->other_user && !part->track->group->several_users)
			continue;
		bool within = has_source(parts, count, share->source);
		sum->may_overlap |= !within;
		for (int measure = 0; within && measure < BUSY_MEASURE_COUNT; measure++)
			ns[measure] -= MIN(ns[measure], share->ns[measure]);
	}
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		sum->ns[measure] += ns[measure];
	sum->extent = window_hull(sum->extent, part->rollup.extent);
	sum->doubtful |= part->rollup.may_overcount;
}

/* Adds up the period of the part at *next, and moves on to the following period. */
static struct sum sum_period(const struct parts *parts, size_t *next, struct window window)
{
	const struct part *first = &parts->items[*next];
	size_t count = 0;
	for (; *next < parts->count && compare_parts(first, &parts->items[*next]) == 0; ++*next)
		count++;
	struct sum sum = {.period = first->period, .extent = WINDOW_NONE};
	for (size_t i = 0; i < count; i++) {
		add_part(&sum, first, count, i);
		struct window wanted = window_overlap(window, first[i].rollup.extent);
		sum.minutes_gone |= first[i].minutes_gone_ns > wanted.from_ns;
		sum.blocks_gone |=
			!window_is_empty(window_overlap(first[i].track->stored.gone, wanted));
	}
	return sum;
}

static bool sum_is_exact(const struct sum *sum, struct window window)
{
	return window_covers(window, sum->extent) && !sum->may_overlap && !sum->doubtful;
}

static int count_period(struct answer *answer, struct busy_group *group, const struct sum *sum)
{
	struct window window = answer->selection.window;
	if (!sum_is_exact(sum, window) && !sum->blocks_gone)
		return count_from_blocks(answer, group, NULL, window_overlap(window, sum->period));

	struct coverage *coverage = &answer->coverage;
	coverage_note(coverage, CAVEAT_WIDENED, !window_covers(window, sum->extent), sum->period);
	coverage_note(coverage, CAVEAT_BUSY_SHARED, sum->may_overlap, sum->period);
	coverage_note(coverage, CAVEAT_BUSY_LATE, sum->doubtful, sum->period);
	group->wall = window_hull(group->wall, sum->extent);
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		group->ns[measure] += MIN(sum->ns[measure], window_length_ns(sum->extent));
	return 0;
}

static int count_minutes(struct answer *answer, struct busy_group *group, struct window hour)
{
	struct window window = window_overlap(answer->selection.window, hour);
	struct parts parts = {.answer = answer};
	int rc = read_parts(&parts, group, false, window);
	for (size_t next = 0; rc == 0 && next < parts.count;) {
		struct sum sum = sum_period(&parts, &next, window);
		rc = count_period(answer, group, &sum);
	}
	parts_release(&parts);
	return rc;
}

static int count_hours(struct answer *answer, struct busy_group *group)
{
	struct window window = answer->selection.window;
	struct parts parts = {.answer = answer};
	int rc = read_parts(&parts, group, true, window);
	for (size_t next = 0; rc == 0 && next < parts.count;) {
		struct sum sum = sum_period(&parts, &next, window);
		rc = sum_is_exact(&sum, window) || sum.minutes_gone
			     ? count_period(answer, group, &sum)
			     : count_minutes(answer, group, sum.period);
	}
	parts_release(&parts);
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
	for (const struct track *track = group->tracks; track; track = track->next_in_group) {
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

static int gather(struct answer *answer, void *context)
{
	struct busy_query *query = context;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	if (rc == 0)
		rc = coverage_scan(&answer->coverage, &answer->catalog);
	if (rc == 0)
		rc = snapshot_each_busy_track(answer->snapshot, answer->selection.window,
					      take_track, query);
	/* Those outside the window too: they tell that a process was there, and idle. */
	if (rc == 0)
		rc = snapshot_each_new_block(answer->snapshot, WINDOW_ALL, take_new_block, query);
	for (struct busy_group *group = query->groups; rc == 0 && group; group = group->hh.next)
		rc = count_group(query, group);
	return rc;
}

int answer_busy(struct answer *answer)
{
	struct busy_query query;
	int rc = busy_query_begin(&query, answer);
	if (rc == 0)
		rc = answer_read(answer, gather, &query);
	return busy_query_end(&query, rc);
}
