/*
 * Passes the GPU records of one process on one GPU through an idle tracker, in order of their
 * start.
 *
 * Blocks overlap in time. They are read in order of their first start, and their records wait in a
 * list until no later block can hold an earlier one. Each stretch of the list is then walked twice:
 * once to list its idle intervals, for which the host's records are looked up together, and once to
 * give each its cause.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"
#include "daemon/query/idle/host.h"
#include "daemon/query/idle/row.h"

/* The host's blocks are read again for each stretch, so stretches are not short. */
#define STRETCH_RECORDS 65536
/* An interval at an edge of the window is judged by the records of this much time beyond it. */
#define EDGE_NS (2 * SECOND_NS)
/* A GPU takes up to this long to start a kernel that is ready. */
#define BRIEF_NS (5 * MICROSECOND_NS)

struct listed_block {
	struct block_row row;
	const struct track *track;
};

struct waiting_record {
	struct idle_record record;
	struct idle_name *name;
	const struct track *track;
};

struct walk {
	struct idle_row *row;
	struct window window;
	struct idle_name *names;
	/* These are the whole steps within the window. */
	struct intervals steps;
	struct host_reader *hosts;
	size_t host_count;

	/* The blocks of this track are being listed. */
	const struct track *listed_track;
	struct listed_block *blocks;
	size_t block_count;
	size_t block_capacity;

	struct waiting_record *waiting;
	size_t waiting_count;
	size_t waiting_capacity;
	/* The answer's catalog has counted the memory of this many waiting records. */
	size_t counted_capacity;
	struct host_search *searches;
	size_t search_capacity;

	struct idle_tracker tracker;
	const struct track *last_track;
};

/* Returns how much of `window` is selected for the track, and sets *in_steps_ns likewise. */
static uint64_t selected_ns(const struct walk *walk, const struct track *track,
			    struct window window, uint64_t *in_steps_ns)
{
	uint64_t length_ns = *in_steps_ns = 0;
	window = window_overlap(window, walk->window);
	for (size_t i = 0; i < track->source->window_count; i++) {
		struct window part = window_overlap(window, track->source->windows[i]);
		if (window_is_empty(part))
			continue;
		length_ns += window_length_ns(part);
		*in_steps_ns += intervals_length_ns(&walk->steps, part);
	}
	return length_ns;
}

static int take_steps(void *context, const struct block_row *row)
{
	struct walk *walk = context;
	const struct track *track = walk->listed_track;
	if (row->last_ns < walk->window.from_ns || row->first_ns >= walk->window.until_ns)
		return 0;
	struct block block;
	int rc = block_filter_read(walk->row->answer, row, &block);
	for (size_t i = 0; rc == 0 && i < block.records.count; i++) {
		struct extent extent = extent_of_row(&block.records, i);
		struct window step = {extent.first_ns, extent.end_ns};
		if (records_value(&block.records, COLUMN_DEVICE, i) != track->key.device ||
		    !window_covers(walk->window, step) ||
		    !known_source_holds(track->source, step.from_ns) ||
		    !known_source_holds(track->source, step.until_ns - 1))
			continue;
		walk->row->tally->steps++;
		walk->row->tally->step_ns =
			stats_sum(walk->row->tally->step_ns, window_length_ns(step));
		rc = intervals_add(&walk->steps, step);
	}
	block_release(&block);
	return rc;
}

static int list_block(void *context, const struct block_row *row)
{
	struct walk *walk = context;
	if (ARRAY_RESERVE(walk->blocks, walk->block_capacity, walk->block_count + 1) < 0)
		return -ENOMEM;
	walk->blocks[walk->block_count++] = (struct listed_block){*row, walk->listed_track};
	return 0;
}

static int by_first_start(const void *left, const void *right)
{
	uint64_t a = ((const struct listed_block *)left)->row.first_ns;
	uint64_t b = ((const struct listed_block *)right)->row.first_ns;
	return (a > b) - (a < b);
}

/*
 * Keeps the blocks that touch the window, and the nearest on each side. Earlier ones that are in no
 * rollup yet stay too, since only they can show that a kernel has run before.
 */
static void choose_blocks(struct walk *walk)
{
	struct window reach = {0, INT64_MAX};
	for (size_t i = 0; i < walk->block_count; i++) {
		const struct block_row *row = &walk->blocks[i].row;
		if (row->end_ns <= walk->window.from_ns)
			reach.from_ns = MAX(reach.from_ns, row->end_ns);
		if (row->first_ns >= walk->window.until_ns)
			reach.until_ns = MIN(reach.until_ns, row->first_ns);
	}
	int64_t folded = snapshot_facts(walk->row->answer->snapshot).folded_block;
	size_t kept = 0;
	for (size_t i = 0; i < walk->block_count; i++) {
		const struct block_row *row = &walk->blocks[i].row;
		if ((row->end_ns + EDGE_NS >= reach.from_ns || row->id > folded) &&
		    row->first_ns <= reach.until_ns + EDGE_NS)
			walk->blocks[kept++] = walk->blocks[i];
	}
	walk->block_count = kept;
	if (kept)
		qsort(walk->blocks, kept, sizeof(*walk->blocks), by_first_start);
}

static int prepare(struct walk *walk)
{
	struct answer *answer = walk->row->answer;
	size_t tracks = 0;
	for (const struct track *track = walk->row->group->tracks; track;
	     track = track->next_in_group)
		tracks++;
	walk->hosts = calloc(tracks + 1, sizeof(*walk->hosts));
	int rc = walk->hosts ? 0 : -ENOMEM;
	for (const struct track *track = walk->row->group->tracks; rc == 0 && track;
	     track = track->next_in_group) {
		walk->listed_track = track;
		if (!walk->row->visit)
			rc = snapshot_each_block_of(answer->snapshot, track->key.source,
						    FAMILY_STEP, take_steps, walk);
		if (rc == 0)
			rc = snapshot_each_block_of(answer->snapshot, track->key.source, FAMILY_GPU,
						    list_block, walk);
	}
	choose_blocks(walk);
	struct window reach = WINDOW_NONE;
	for (size_t i = 0; i < walk->block_count; i++)
		reach = window_hull(reach, (struct window){walk->blocks[i].row.first_ns,
							   walk->blocks[i].row.end_ns});
	for (const struct track *track = walk->row->group->tracks;
	     rc == 0 && walk->block_count && track; track = track->next_in_group)
		rc = host_reader_open(&walk->hosts[walk->host_count++], answer, track, reach,
				      &walk->names);
	return rc < 0 ? rc : intervals_settle(&walk->steps);
}

static int add_waiting(struct walk *walk, const struct track *track, const struct block *block)
{
	const struct records *records = &block->records;
	struct idle_name **names;
	int rc = idle_names_of_block(&walk->names, walk->row->answer, block, &names);
	if (rc == 0)
		rc = ARRAY_RESERVE(walk->waiting, walk->waiting_capacity,
				   walk->waiting_count + records->count);
	for (size_t row = 0; rc == 0 && row < records->count; row++) {
		if (records_value(records, COLUMN_DEVICE, row) != track->key.device)
			continue;
		struct idle_name *name = idle_name_of_row(names, block, row);
		struct extent extent = extent_of_row(records, row);
		walk->waiting[walk->waiting_count++] = (struct waiting_record){
			.record = {.start_ns = extent.first_ns,
				   .end_ns = extent.end_ns,
				   .bytes = records_value(records, COLUMN_BYTES, row),
				   .correlation = records_value(records, COLUMN_CORRELATION, row),
				   .activity = name->activity},
			.name = name,
			.track = track,
		};
	}
	free(names);
	return rc;
}

static int read_block(struct walk *walk, const struct listed_block *listed)
{
	struct answer *answer = walk->row->answer;
	struct block block = {0};
	int rc = snapshot_check(answer->snapshot);
	if (rc == 0)
		rc = block_filter_read(answer, &listed->row, &block);
	if (rc == 0)
		rc = add_waiting(walk, listed->track, &block);
	/* A damaged block comes back empty. */
	if (rc == 0 && block.records.count == 0)
		rc = intervals_add(&walk->row->untraced,
				   (struct window){listed->row.first_ns, listed->row.end_ns + 1});
	block_release(&block);
	/* Only blocks that all overlap in time make the list grow beyond a few stretches. */
	size_t beyond = walk->waiting_capacity - MIN(walk->waiting_capacity, 4 * STRETCH_RECORDS);
	if (rc == 0 && beyond > walk->counted_capacity) {
		rc = catalog_count_memory(&answer->catalog, (beyond - walk->counted_capacity) *
								    (sizeof(*walk->waiting) +
								     sizeof(*walk->searches)));
		walk->counted_capacity = beyond;
	}
	return rc < 0 ? rc : intervals_settle(&walk->row->untraced);
}

static int by_start(const void *left, const void *right)
{
	const struct idle_record *a = &((const struct waiting_record *)left)->record;
	const struct idle_record *b = &((const struct waiting_record *)right)->record;
	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	return (a->correlation > b->correlation) - (a->correlation < b->correlation);
}

static void sort_waiting(struct walk *walk)
{
	for (size_t i = 1; i < walk->waiting_count; i++) {
		if (by_start(&walk->waiting[i - 1], &walk->waiting[i]) > 0) {
			qsort(walk->waiting, walk->waiting_count, sizeof(*walk->waiting), by_start);
			return;
		}
	}
}

/* Lists the idle intervals before the first `count` records, and looks up the host's records. */
static int search_host(struct walk *walk, size_t count)
{
	if (ARRAY_RESERVE(walk->searches, walk->search_capacity, count + 1) < 0)
		return -ENOMEM;
	size_t found = 0;
	uint64_t busy_until_ns = walk->tracker.busy_until_ns;
	for (size_t i = 0; i < count; i++) {
		const struct waiting_record *next = &walk->waiting[i];
		if ((i > 0 || walk->tracker.started) && next->record.start_ns > busy_until_ns)
			walk->searches[found++] =
				(struct host_search){.idle = {busy_until_ns, next->record.start_ns},
						     .track = next->track,
						     .correlation = next->record.correlation};
		busy_until_ns = MAX(busy_until_ns, next->record.end_ns);
	}
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < walk->host_count; i++)
		rc = host_reader_search(&walk->hosts[i], walk->searches, found);
	return rc;
}

static int64_t id_of(const struct idle_name *name)
{
	return name ? name->id : 0;
}

static struct tally_key key_of(const struct idle_interval *interval,
			       const struct host_search *search)
{
	struct tally_key key = {.cause = interval->cause, .range = id_of(search->range.name)};
	if (interval->cause == IDLE_SYNC && search->call) {
		key.call = search->call->id;
		key.range = id_of(search->call_range.name);
	}
	if (interval->cause != IDLE_UNEXPLAINED)
		return key;
	if (window_length_ns(search->idle) <= BRIEF_NS)
		return (struct tally_key){.detail = IDLE_DETAIL_BRIEF};
	if (interval->was_queued)
		return (struct tally_key){.detail = IDLE_DETAIL_QUEUED};
	key.detail = search->found.launched_ns ? IDLE_DETAIL_HOST_AWAY : IDLE_DETAIL_NONE;
	return key;
}

static int tally_interval(struct walk *walk, const struct idle_interval *interval,
			  const struct host_search *search)
{
	struct idle_row *row = walk->row;
	uint64_t in_steps_ns;
	uint64_t idle_ns = selected_ns(walk, search->track, search->idle, &in_steps_ns);
	struct tally_key key = key_of(interval, search);
	/* Nothing was traced between two sources of one process either. */
	if (intervals_touch(&row->untraced, search->idle) || search->track != walk->last_track) {
		key = (struct tally_key){.detail = IDLE_DETAIL_UNTRACED};
		coverage_note(&row->answer->coverage, CAVEAT_IDLE_UNTRACED, idle_ns > 0,
			      window_overlap(search->idle, walk->window));
	}
	if (row->visit)
		return idle_ns ? row->visit(row->context, key, search->idle) : 0;
	return tally_add(row->tally, row->answer, key, idle_ns, in_steps_ns);
}

static struct idle_later_record later_record(const void *first, size_t place)
{
	const struct waiting_record *waiting = first;
	return (struct idle_later_record){waiting[place].record.start_ns,
					  waiting[place].record.end_ns,
					  waiting[place].name == waiting[0].name};
}

/* Returns the record's first_call as 1 or 0, or a negative errno. */
static int is_first_call(const struct walk *walk, const struct waiting_record *next)
{
	if (next->name->seen || next->record.activity != IDLE_ACTIVITY_KERNEL ||
	    next->record.start_ns < walk->tracker.busy_until_ns + MILLISECOND_NS)
		return 0;
	int rc = idle_name_ran_before(next->name, walk->row->answer, next->track,
				      next->record.start_ns);
	if (rc != 0)
		return rc < 0 ? rc : 0;
	size_t count = walk->waiting_count - (size_t)(next - walk->waiting);
	return !idle_wait_recurs(&walk->tracker, next, count, later_record);
}

/* Walks the waiting records that start before until_ns, and takes them off the list. */
static int walk_stretch(struct walk *walk, uint64_t until_ns)
{
	sort_waiting(walk);
	size_t count = 0;
	while (count < walk->waiting_count && walk->waiting[count].record.start_ns < until_ns)
		count++;
	if (count == 0)
		return 0;
	int rc = search_host(walk, count);
	const struct host_search *search = walk->searches;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct waiting_record *next = &walk->waiting[i];
		rc = is_first_call(walk, next);
		if (rc < 0)
			break;
		next->record.first_call = rc;
		next->name->seen = true;
		struct idle_interval interval;
		rc = 0;
		if (idle_tracker_add(&walk->tracker, &next->record, &search->found, &interval))
			rc = tally_interval(walk, &interval, search++);
		walk->last_track = next->track;
	}
	walk->waiting_count -= count;
	memmove(walk->waiting, walk->waiting + count, walk->waiting_count * sizeof(*walk->waiting));
	return rc;
}

int idle_row_walk(struct idle_row *row, struct window window)
{
	struct walk walk = {.row = row, .window = window};
	int rc = prepare(&walk);
	size_t walk_at_count = STRETCH_RECORDS;
	for (size_t i = 0; rc == 0 && i < walk.block_count; i++) {
		if (walk.waiting_count >= walk_at_count) {
			rc = walk_stretch(&walk, walk.blocks[i].row.first_ns);
			walk_at_count = MAX(STRETCH_RECORDS, 2 * walk.waiting_count);
		}
		if (rc == 0)
			rc = read_block(&walk, &walk.blocks[i]);
	}
	if (rc == 0)
		rc = walk_stretch(&walk, UINT64_MAX);

	for (size_t i = 0; i < walk.host_count; i++)
		host_reader_release(&walk.hosts[i]);
	free(walk.hosts);
	free(walk.blocks);
	free(walk.waiting);
	free(walk.searches);
	intervals_release(&walk.steps);
	idle_names_release(&walk.names);
	return rc;
}
