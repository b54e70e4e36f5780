/*
 * Reads the records that run in a window into lanes, and adds a lane of idle time for each GPU.
 *
 * Somebody waits for the answer, so the work is bounded. The families of records are read in order
 * of their worth, each only if all of it fits into what is left of the budget. Of any other, the
 * lane has just the blocks' times and counts, which cost nothing to read.
 */
#include "daemon/query/timeline/timeline.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"
#include "daemon/query/idle/row.h"
#include "daemon/query/timeline/lanes.h"
#include "daemon/store/read/read_running.h"
#include "proto/util/array.h"
#include "proto/wire/job.h"

#define MAX_RECORDS 3000000
#define MAX_COLUMNS 4096

static const struct drawn_family {
	enum family family;
	enum lane_type type;
} drawn_families[] = {
	{FAMILY_STEP, LANE_STEPS},   {FAMILY_GPU, LANE_STREAM}, {FAMILY_RANGE, LANE_RANGES},
	{FAMILY_LAUNCH, LANE_CALLS}, {FAMILY_SYNC, LANE_CALLS},
};

struct timeline {
	struct answer *answer;
	struct lanes lanes;
	struct known_source **sources;
	size_t source_count;
	size_t source_capacity;
	/* These say what is being read. */
	size_t process;
	enum lane_type type;
	struct lane *idle_lane;
	/* These count the records of the family that is next, and of all that were read. */
	uint64_t family_records;
	uint64_t read_records;
	bool has_read_gpus;
};

static struct lane_key key_of_type(const struct timeline *timeline, enum lane_type type)
{
	return (struct lane_key){.process = timeline->process,
				 .device = VALUE_UNKNOWN,
				 .thread = VALUE_UNKNOWN,
				 .type = type,
				 .stream = VALUE_UNKNOWN,
				 .depth = VALUE_UNKNOWN};
}

static int add_record(struct timeline *timeline, struct lane *lane, struct window record,
		      uint64_t count, uint64_t label)
{
	struct coverage *coverage = &timeline->answer->coverage;
	if (!lane) {
		coverage_note(coverage, CAVEAT_TIMELINE_LANES, count, record);
		return 0;
	}
	if (lane->key.type != LANE_IDLE)
		extent_merge(&coverage->extent,
			     (struct extent){record.from_ns, record.from_ns, record.until_ns});
	return lanes_add(&timeline->lanes, lane, record, count, label);
}

static struct lane_key key_of_row(const struct timeline *timeline, const struct records *records,
				  size_t row)
{
	struct lane_key key = key_of_type(timeline, timeline->type);
	if (timeline->type < LANE_RANGES)
		key.device = records_value(records, COLUMN_DEVICE, row);
	else
		key.thread = records_value(records, COLUMN_THREAD, row);
	if (timeline->type == LANE_STREAM)
		key.stream = records_value(records, COLUMN_STREAM, row);
	if (timeline->type == LANE_RANGES)
		key.depth = records_value(records, COLUMN_DEPTH, row);
	return key;
}

/* Returns 1 if the lane's GPU is selected or it is the host's, 0 if not, or a negative errno. */
static int is_selected(struct timeline *timeline, const struct lane_key *key)
{
	struct catalog *catalog = &timeline->answer->catalog;
	const struct known_device *device;
	int rc = catalog_device(catalog, timeline->sources[key->process], key->device, &device);
	return rc < 0 ? rc : key->type >= LANE_RANGES || catalog_device_selected(catalog, device);
}

/* `labels` has the label of each of the block's names. */
static int add_rows(struct timeline *timeline, const struct filtered_block *filtered,
		    const uint64_t *labels)
{
	const struct records *records = &filtered->block.records;
	struct lane *lane = NULL;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < filtered->count; i++) {
		size_t row = filtered->rows[i];
		struct lane_key key = key_of_row(timeline, records, row);
		if (!lane || memcmp(&key, &lane->key, sizeof(key)) != 0) {
			rc = is_selected(timeline, &key);
			if (rc <= 0)
				continue;
			rc = lanes_find(&timeline->lanes, &key, filtered->source, &lane);
		}
		struct extent extent = extent_of_row(records, row);
		if (rc == 0)
			rc = add_record(timeline, lane,
					(struct window){extent.first_ns, extent.end_ns}, 1,
					labels[filtered_block_shape(filtered, row)->name]);
	}
	return rc;
}

static int read_block(void *context, const struct block_row *row, uint64_t count)
{
	(void)count;
	struct timeline *timeline = context;
	struct filtered_block filtered;
	int rc = block_filter_running(timeline->answer, row, COLUMN_BIT(COLUMN_DEPTH), &filtered);
	uint64_t *labels = calloc(filtered.block.name_count + 1, sizeof(*labels));
	if (rc == 0 && !labels)
		rc = -ENOMEM;
	for (size_t i = 0; rc == 0 && filtered.count && i < filtered.block.name_count; i++)
		rc = lanes_find_label(&timeline->lanes,
				      (struct slice_label_key){.name = filtered.names[i]},
				      &labels[i]);
	if (rc == 0)
		rc = add_rows(timeline, &filtered, labels);
	free(labels);
	filtered_block_release(&filtered);
	return rc;
}

static int outline_block(void *context, const struct block_row *row, uint64_t count)
{
	struct timeline *timeline = context;
	struct window block = {row->first_ns, row->end_ns};
	struct lane_key key = key_of_type(timeline, timeline->type);
	key.unread = 1;
	struct lane *lane;
	coverage_note(&timeline->answer->coverage, CAVEAT_TIMELINE_UNREAD, count, block);
	int rc = lanes_find(&timeline->lanes, &key, timeline->sources[timeline->process], &lane);
	return rc < 0 ? rc : add_record(timeline, lane, block, count, 0);
}

static int count_block(void *context, const struct block_row *row, uint64_t count)
{
	(void)row;
	((struct timeline *)context)->family_records += count;
	return 0;
}

static int visit_family(struct timeline *timeline, enum family family,
			int (*visit)(void *context, const struct block_row *row, uint64_t count))
{
	int rc = 0;
	for (timeline->process = 0; rc == 0 && timeline->process < timeline->source_count;
	     timeline->process++)
		rc = snapshot_each_running_block(timeline->answer->snapshot,
						 timeline->sources[timeline->process]->stored.id,
						 family, timeline->lanes.window, visit, timeline);
	return rc;
}

static int read_family(struct timeline *timeline, const struct drawn_family *drawn)
{
	timeline->type = drawn->type;
	timeline->family_records = 0;
	int rc = visit_family(timeline, drawn->family, count_block);
	if (rc < 0)
		return rc;
	if (timeline->read_records + timeline->family_records > MAX_RECORDS)
		return visit_family(timeline, drawn->family, outline_block);
	timeline->read_records += timeline->family_records;
	timeline->has_read_gpus |= drawn->family == FAMILY_GPU;
	return visit_family(timeline, drawn->family, read_block);
}

static int add_idle_interval(void *context, struct tally_key key, struct window idle)
{
	struct timeline *timeline = context;
	uint64_t label;
	int rc = lanes_find_label(&timeline->lanes, (struct slice_label_key){.idle = key}, &label);
	return rc < 0 ? rc : add_record(timeline, timeline->idle_lane, idle, 1, label);
}

static int read_idle_time(struct timeline *timeline, uint64_t device)
{
	struct known_source *source = timeline->sources[timeline->process];
	struct lane_key key = key_of_type(timeline, LANE_IDLE);
	key.device = device;
	int rc = is_selected(timeline, &key);
	if (rc <= 0)
		return rc;
	struct lane *known;
	HASH_FIND(hh, timeline->lanes.table, &key, sizeof(key), known);
	if (known)
		return 0;
	struct track track = {.key = {source->stored.id, key.device}, .source = source};
	struct idle_row row = {.answer = timeline->answer,
			       .group = &(struct busy_group){.tracks = &track},
			       .visit = add_idle_interval,
			       .context = timeline};
	rc = lanes_find(&timeline->lanes, &key, source, &timeline->idle_lane);
	if (rc == 0)
		rc = idle_row_find_untraced(&row);
	if (rc == 0)
		rc = idle_row_walk(&row, timeline->lanes.window);
	intervals_release(&row.untraced);
	return rc;
}

/* A window may lie wholly within one idle interval, and the GPU then has no other lane. */
static int read_idle_lanes(struct timeline *timeline)
{
	int rc = 0;
	for (size_t process = 0; rc == 0 && process < timeline->source_count; process++) {
		timeline->process = process;
		const struct stored_source *source = &timeline->sources[process]->stored;
		bool has_streams = false;
		for (struct lane *lane = timeline->lanes.table; rc == 0 && lane;
		     lane = lane->hh.next) {
			if (lane->key.process != process || lane->key.type != LANE_STREAM)
				continue;
			has_streams = true;
			rc = read_idle_time(timeline, lane->key.device);
		}
		for (size_t i = 0; rc == 0 && !has_streams && i < source->device_count; i++)
			rc = read_idle_time(timeline, source->devices[i]->ordinal);
	}
	return rc;
}

static int list_if_selected(void *context, int64_t id)
{
	struct timeline *timeline = context;
	const struct selection *selection = &timeline->answer->selection;
	struct known_source *source;
	int rc = catalog_source(&timeline->answer->catalog, id, &source);
	if (rc < 0 || !known_source_touches(source, timeline->lanes.window))
		return rc;
	bool has_gpu = !selection_uses(selection, FILTER_GPU);
	for (size_t i = 0; i < source->stored.device_count; i++)
		has_gpu |= selection_has_device(selection, source->stored.devices[i]);
	if (!has_gpu)
		return 0;
	if (ARRAY_RESERVE(timeline->sources, timeline->source_capacity,
			  timeline->source_count + 1) < 0)
		return -ENOMEM;
	timeline->sources[timeline->source_count++] = source;
	return 0;
}

static int by_job_and_rank(const void *left, const void *right)
{
	const struct stored_source *a = &(*(struct known_source *const *)left)->stored;
	const struct stored_source *b = &(*(struct known_source *const *)right)->stored;
	int order = job_compare(job_of_source(a->identity), job_of_source(b->identity));
	if (order == 0)
		order = (a->identity->rank > b->identity->rank) -
			(a->identity->rank < b->identity->rank);
	return order ?: (a->id > b->id) - (a->id < b->id);
}

static int choose_sources(struct timeline *timeline)
{
	struct answer *answer = timeline->answer;
	int rc = snapshot_each_running_source(answer->snapshot, timeline->lanes.window,
					      list_if_selected, timeline);
	if (timeline->source_count)
		qsort(timeline->sources, timeline->source_count, sizeof(struct known_source *),
		      by_job_and_rank);
	size_t shown = MIN(timeline->source_count, answer->request->timeline->sources);
	coverage_note(&answer->coverage, CAVEAT_TIMELINE_SOURCES, timeline->source_count - shown,
		      timeline->lanes.window);
	timeline->source_count = shown;
	for (size_t i = 0; i < shown; i++)
		coverage_count_source(&answer->coverage, timeline->sources[i]);
	return rc;
}

static int gather(struct answer *answer, void *context)
{
	struct timeline *timeline = context;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	if (rc == 0)
		rc = block_filter_note_gone(answer, timeline->lanes.window);
	if (rc == 0)
		rc = coverage_scan(&answer->coverage, &answer->catalog);
	if (rc == 0)
		rc = choose_sources(timeline);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(drawn_families); i++)
		if (block_filter_wants_family(&answer->selection, drawn_families[i].family))
			rc = read_family(timeline, &drawn_families[i]);
	return rc == 0 && timeline->has_read_gpus ? read_idle_lanes(timeline) : rc;
}

int answer_timeline(struct answer *answer)
{
	size_t columns = answer->request->timeline->columns;
	if (columns == 0 || columns > MAX_COLUMNS)
		return failure_set(&answer->failure, -EINVAL, "a timeline has 1 to %d columns",
				   MAX_COLUMNS);
	if (selection_uses(&answer->selection, FILTER_RANGE))
		return failure_set(
			&answer->failure, -EINVAL,
			"a timeline shows the ranges themselves, so it takes no --range");
	if (window_is_empty(answer->selection.window))
		return 0;
	answer->coverage.loss_series.interval_ns = MINUTE_NS;
	struct window window = answer->selection.window;
	struct timeline timeline = {
		.answer = answer,
		.lanes = {.answer = answer,
			  .window = window,
			  .columns = columns,
			  .column_ns = (window_length_ns(window) - 1) / columns + 1}};
	int rc = answer_read(answer, gather, &timeline);
	if (rc == 0)
		rc = lanes_send(&timeline.lanes);
	lanes_release(&timeline.lanes);
	free(timeline.sources);
	return rc;
}
