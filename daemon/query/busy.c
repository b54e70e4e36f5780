/*
 * The busy command. Each period is read at the coarsest resolution that is exact: an hour, its
 * minutes, or their blocks. To that comes the time that only blocks past the watermark cover.
 */
#include "daemon/store/busy.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/picking.h"
#include "proto/array.h"

/* Bounds the memory that counting from blocks takes. */
#define BLOCKS_PER_SLICE 32
/* What a running program did this recently may still be on its way, so it does not count as idle.
 */
#define DELIVERY_NS (5 * SECOND_NS)

struct track_key {
	int64_t source;
	uint64_t device;
};

struct track {
	struct track_key key;
	struct busy_track stored;
	struct known_source *source;
	const struct known_device *device;
	/* Of its records past the watermark. */
	struct window fresh_extent;
	struct busy_group *group;
	struct track *next_in_group;
	UT_hash_handle hh;
};

struct process {
	const void *gpu;
	const char *host;
	const char *job;
	uint64_t pid;
	uint64_t uid;
	uint64_t rank;
};

/* One row of the answer. */
struct busy_group {
	struct process key;
	struct track *tracks;
	bool several_users;
	/* Its records past the watermark. */
	struct cover fresh;
	struct window wall;
	uint64_t ns[BUSY_MEASURE_COUNT];
	UT_hash_handle hh;
};

struct busy_query {
	struct answer *answer;
	bool whole_gpus;
	bool needs_records;
	struct track *tracks;
	struct busy_group *groups;
};

static int process_of(struct busy_query *query, const struct track *track, struct process *process)
{
	struct catalog *catalog = &query->answer->catalog;
	const Kprof__Source *identity = track->source->stored.identity;
	*process = (struct process){.gpu = track->device ? (const void *)track->device->canonical
							 : track->source};
	if (query->whole_gpus)
		return 0;
	process->pid = identity->has_pid ? identity->pid : ~(uint64_t)track->key.source;
	process->uid = identity->uid;
	process->rank = identity->has_rank ? identity->rank : VALUE_UNKNOWN;
	int rc = catalog_intern_text(catalog, identity->host, &process->host);
	return rc == 0 ? catalog_intern_text(catalog, identity->job, &process->job) : rc;
}

static int join_group(struct busy_query *query, struct track *track)
{
	struct process key;
	int rc = process_of(query, track, &key);
	if (rc < 0)
		return rc;
	struct busy_group *group;
	HASH_FIND(hh, query->groups, &key, sizeof(key), group);
	if (!group) {
		group = malloc(sizeof(*group));
		if (!group)
			return -ENOMEM;
		*group = (struct busy_group){.key = key, .wall = WINDOW_NONE};
		HASH_ADD(hh, query->groups, key, sizeof(key), group);
		if (!HASH_ADDED(group)) {
			free(group);
			return -ENOMEM;
		}
	}
	group->several_users |= group->tracks && group->tracks->source->stored.identity->uid !=
							 track->source->stored.identity->uid;
	track->group = group;
	track->next_in_group = group->tracks;
	group->tracks = track;
	return catalog_spend(&query->answer->catalog, sizeof(*track) + sizeof(*group));
}

/* *out is NULL if the track is not selected. */
static int find_track(struct busy_query *query, struct track_key key, struct track **out)
{
	struct catalog *catalog = &query->answer->catalog;
	HASH_FIND(hh, query->tracks, &key, sizeof(key), *out);
	if (*out)
		return 0;
	struct track found = {
		.key = key,
		.stored = {key.source, key.device, WINDOW_NONE, WINDOW_NONE, WINDOW_NONE},
		.fresh_extent = WINDOW_NONE};
	int rc = catalog_source(catalog, key.source, &found.source);
	if (rc < 0 || !found.source->selected)
		return rc;
	rc = catalog_device(catalog, found.source, key.device, &found.device);
	if (rc < 0 || !catalog_device_selected(catalog, found.device))
		return rc;

	struct track *track = malloc(sizeof(*track));
	if (!track)
		return -ENOMEM;
	*track = found;
	HASH_ADD(hh, query->tracks, key, sizeof(key), track);
	if (!HASH_ADDED(track)) {
		free(track);
		return -ENOMEM;
	}
	*out = track;
	return join_group(query, track);
}

static int take_track(void *context, const struct busy_track *stored)
{
	struct track *track;
	int rc = find_track(context, (struct track_key){stored->source, stored->device}, &track);
	if (rc == 0 && track)
		track->stored = *stored;
	return rc;
}

/* Adds the track's selected records in a block. */
static int cover_track(struct answer *answer, const struct track *track, const struct block *block,
		       struct cover *cover, struct window *extent)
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
		rc = cover_add(cover, block, measures, track->key.device, track->source->windows[i],
			       extent);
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
	rc = picking_read(query->answer, row, &block);
	for (struct device_walk walk = {0}; rc == 0 && device_walk_next(&walk, &block);) {
		struct track *track;
		rc = find_track(query, (struct track_key){row->source, walk.device}, &track);
		if (rc < 0 || !track)
			continue;
		rc = cover_track(query->answer, track, &block, &track->group->fresh,
				 &track->fresh_extent);
		track->stored.left_out =
			window_hull(track->stored.left_out, busy_left_out(&block, walk.device));
	}
	block_release(&block);
	return rc;
}

static int read_folded_block(struct answer *answer, const struct busy_block *folded,
			     struct cover *cover)
{
	struct block_row row = {.id = folded->id,
				.first_ns = folded->reach.from_ns,
				.last_ns = folded->reach.until_ns - 1};
	struct block block;
	int rc = snapshot_check(answer->snapshot);
	if (rc < 0)
		return rc;
	rc = picking_read(answer, &row, &block);
	if (rc == 0)
		rc = cover_track(answer, folded->owner, &block, cover, NULL);
	block_release(&block);
	return rc;
}

/* Adds what the slice has: of `fresh` and not of `folded`, or without `fresh`, of `folded`. */
static int count_slice(struct busy_group *group, struct cover *folded, const struct cover *fresh,
		       struct window slice)
{
	struct intervals rest = {0};
	int rc = cover_settle(folded);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++) {
		if (fresh)
			rc = intervals_subtract(&fresh->of[measure], &folded->of[measure], slice,
						&rest);
		group->ns[measure] +=
			intervals_length_ns(fresh ? &rest : &folded->of[measure], slice);
	}
	intervals_release(&rest);
	return rc == 0 ? cover_forget(folded, slice.until_ns) : rc;
}

/* count_slice for all of the window, with the group's folded blocks. */
static int count_from_blocks(struct answer *answer, struct busy_group *group,
			     const struct cover *fresh, struct window window)
{
	struct intervals whole = {.items = &window, .count = !window_is_empty(window)};
	const struct intervals *wanted = fresh ? &fresh->of[BUSY_ANY] : &whole;
	struct busy_blocks blocks = {0};
	int rc = 0;
	for (struct track *track = group->tracks; rc == 0 && track; track = track->next_in_group)
		if (intervals_touch(wanted, track->stored.extent))
			rc = snapshot_find_busy_blocks(answer->snapshot, track->key.source, wanted,
						       track, &blocks);
	busy_blocks_sort(&blocks);

	struct cover folded = {0};
	struct window rest = window;
	for (size_t i = 0; rc == 0 && i < blocks.count; i++) {
		if (i % BLOCKS_PER_SLICE == 0) {
			uint64_t next_ns = MAX(rest.from_ns, blocks.items[i].reach.from_ns);
			rc = count_slice(group, &folded, fresh,
					 (struct window){rest.from_ns, next_ns});
			rest.from_ns = next_ns;
		}
		if (rc == 0)
			rc = read_folded_block(answer, &blocks.items[i], &folded);
	}
	if (rc == 0)
		rc = count_slice(group, &folded, fresh, rest);
	cover_release(&folded);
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
	for (size_t i = 0; count > 1 && i < part->rollup.share_count; i++) {
		const struct busy_share *share = &part->rollup.shares[i];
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
	sum->doubtful |= part->rollup.doubtful;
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

/* Widens the group's wall time by the track's, and notes what cannot be known of it. */
static void survey_track(const struct busy_query *query, const struct track *track)
{
	struct coverage *coverage = &query->answer->coverage;
	struct busy_group *group = track->group;
	struct window life = window_hull(track->stored.extent, track->fresh_extent);
	if (track->source->stored.connected && !track->source->stored.identity->imported)
		life.until_ns = MAX(life.until_ns, clock_wall_ns() - DELIVERY_NS);

	for (size_t i = 0; i < track->source->window_count; i++) {
		struct window window = track->source->windows[i];
		struct window wall = window_overlap(life, window);
		if (!window_is_empty(wall) ||
		    (window_is_empty(life) && window_holds(window, life.from_ns))) {
			group->wall = window_hull(group->wall, wall);
			coverage_count_source(coverage, track->source);
		}
		struct window left_out = window_overlap(track->stored.left_out, window);
		coverage_note(coverage, CAVEAT_BUSY_LEFT_OUT, !window_is_empty(left_out), left_out);
		struct window gone = window_overlap(track->stored.gone, window);
		if (query->needs_records)
			coverage_note(coverage, CAVEAT_RECORDS_GONE, !window_is_empty(gone), gone);
		else
			coverage_note(coverage, CAVEAT_BUSY_LATE,
				      intervals_touch(&group->fresh.of[BUSY_ANY], gone),
				      intervals_hull(&group->fresh.of[BUSY_ANY], gone));
	}
}

static int count_group(const struct busy_query *query, struct busy_group *group)
{
	struct answer *answer = query->answer;
	int rc = cover_settle(&group->fresh);
	if (rc < 0)
		return rc;
	for (const struct track *track = group->tracks; track; track = track->next_in_group)
		survey_track(query, track);
	struct window wall = group->wall;
	rc = query->needs_records ? count_from_blocks(answer, group, NULL, wall)
				  : count_hours(answer, group);
	if (rc == 0)
		rc = count_from_blocks(answer, group, &group->fresh, wall);
	cover_release(&group->fresh);
	return rc;
}

static int gather(struct answer *answer, void *context)
{
	struct busy_query *query = context;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	if (rc == 0)
		rc = coverage_survey(&answer->coverage, &answer->catalog);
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

/* Figures that are noted as too high are at least kept possible. */
static void fill_times(const struct busy_group *group, Kprof__Busy *busy)
{
	busy->from_ns = group->wall.from_ns;
	busy->to_ns = group->wall.until_ns;
	busy->busy_ns = MIN(group->ns[BUSY_ANY], window_length_ns(group->wall));
	busy->compute_ns = MIN(group->ns[BUSY_COMPUTE], busy->busy_ns);
	busy->communication_ns = MIN(group->ns[BUSY_COMMUNICATION], busy->busy_ns);
	busy->copy_ns = MIN(group->ns[BUSY_COPY], busy->busy_ns);
	uint64_t other_ns = MAX(group->ns[BUSY_COMPUTE_OR_COPY], busy->compute_ns);
	busy->exposed_communication_ns = busy->busy_ns - MIN(other_ns, busy->busy_ns);
}

static int send_group(const struct busy_query *query, const struct busy_group *group)
{
	const struct selection *selection = &query->answer->selection;
	bool by_name =
		selection_uses(selection, FILTER_KERNEL) || selection_uses(selection, FILTER_CLASS);
	if (group->wall.from_ns > group->wall.until_ns || (by_name && group->ns[BUSY_ANY] == 0))
		return 0;
	extent_merge(
		&query->answer->coverage.extent,
		(struct extent){group->wall.from_ns, group->wall.from_ns, group->wall.until_ns});

	const struct track *track = group->tracks;
	Kprof__Source source = KPROF__SOURCE__INIT;
	source.host = track->source->stored.identity->host;
	if (!track->device || !track->device->facts.uuid)
		source.job = track->source->stored.identity->job;
	if (!query->whole_gpus)
		source = *track->source->stored.identity;
	source.n_labels = 0;
	Kprof__Busy busy = KPROF__BUSY__INIT;
	busy.source = &source;
	busy.gpu = track->device ? (Kprof__Device *)&track->device->facts : NULL;
	fill_times(group, &busy);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_busy = 1;
	reply.busy = (Kprof__Busy *[]){&busy};
	return replies_add(&query->answer->replies, &reply);
}

static void group_free(struct busy_group *group)
{
	cover_release(&group->fresh);
	free(group);
}

int answer_busy(struct answer *answer)
{
	static const unsigned gpu_kinds = 1U << KPROF__KIND__KIND_KERNEL |
					  1U << KPROF__KIND__KIND_MEMCPY |
					  1U << KPROF__KIND__KIND_MEMSET;
	struct selection *selection = &answer->selection;
	if (!selection_uses(selection, FILTER_KIND))
		selection->kinds = gpu_kinds;
	if (selection->kinds & ~gpu_kinds)
		return failure_set(
			&answer->failure, -EINVAL,
			"busy time is that of GPUs: --kind takes kernel, memcpy or memset");
	struct busy_query query = {
		.answer = answer,
		.whole_gpus = answer->request->busy->whole_gpus,
		.needs_records = selection->kinds != gpu_kinds ||
				 selection_uses(selection, FILTER_KERNEL) ||
				 selection_uses(selection, FILTER_CLASS) ||
				 selection_uses(selection, FILTER_SPAN),
	};
	int rc = answer_read(answer, gather, &query);
	for (struct busy_group *group = query.groups; rc == 0 && group; group = group->hh.next)
		rc = send_group(&query, group);
	HASH_RELEASE(query.groups, group_free);
	HASH_RELEASE(query.tracks, free);
	return rc;
}
