/* Keeps a hash table of groups by the values of their keys, and adds rollups and records to it. */
#include "daemon/query/statistics/groups.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/statistics/group.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* One record may run on through this many intervals. */
#define MAX_CARRIED_INTERVALS 10000

int groups_begin(struct groups *groups, struct answer *answer)
{
	const Kprof__QueryRequest *request = answer->request->query;
	*groups = (struct groups){
		.answer = answer,
		.exact = request->exact,
		.needs_records = request->exact ||
				 selection_uses(&answer->selection, FILTER_SPAN) ||
				 selection_uses(&answer->selection, FILTER_RANGE),
	};
	for (size_t i = 0; i < request->n_by; i++) {
		int key = group_key_find(request->by[i]);
		if (key < 0)
			return failure_set(&answer->failure, -EINVAL,
					   "this daemon cannot group by '%.64s': upgrade kprofd",
					   request->by[i]);
		groups->keys |= GROUP_BIT(key);
		groups->needs_records |= group_key_definitions[key].needs_records;
	}
	if (request->interval_ns) {
		if (groups->keys & (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR)) ||
		    request->interval_ns > LIMIT_TIME_NS / 2)
			return failure_set(&answer->failure, -EINVAL,
					   "the interval is too long, or comes with a key of time");
		groups->interval_ns = request->interval_ns;
		groups->keys |=
			GROUP_BIT(request->interval_ns % HOUR_NS ? GROUP_MINUTE : GROUP_HOUR);
		groups->needs_records |= request->interval_ns % MINUTE_NS != 0;
	}
	if (groups->keys & (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR)))
		answer->coverage.loss_series.interval_ns =
			groups->keys & GROUP_BIT(GROUP_MINUTE) ? MINUTE_NS : HOUR_NS;
	if (groups->keys & GROUP_BIT(GROUP_RANGE) && groups->keys & GROUP_BIT(GROUP_OUTER_RANGE))
		return failure_set(&answer->failure, -EINVAL,
				   "--by takes range or range:outer, but not both. "
				   "--range NAME --by range gives the ranges inside one");
	groups->needs_each_record = groups->exact || groups->interval_ns ||
				    groups->keys & GROUPS_OF_RANGES ||
				    selection_uses(&answer->selection, FILTER_RANGE);
	groups->packs = group_packer_is_allowed(request) && !groups->needs_records;
	groups->packer.answer = answer;
	return 0;
}

struct split groups_split(const struct groups *groups)
{
	unsigned keys = groups->keys;
	bool by_device = keys & GROUP_BIT(GROUP_GPU) ||
			 selection_uses(&groups->answer->selection, FILTER_GPU);
	return (struct split){
		.shape = keys & GROUP_BIT(GROUP_SHAPE),
		.source = by_device || keys & ~GROUPS_OF_RECORDS,
		.device = by_device,
		.stream = keys & GROUP_BIT(GROUP_STREAM),
		.graph = keys & GROUP_BIT(GROUP_GRAPH),
		.minute = keys & (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR)),
	};
}

/* The tasks of an array are one job if KPROF_JOB gives them one name. The texts are interned. */
static void keep_shared_task(struct job *job, struct job other)
{
	if (job->array_job != other.array_job)
		job->array_job = NULL;
	if (job->array_task != other.array_task || !job->array_job)
		job->array_task = NULL;
}

static int find_group(struct groups *groups, const struct group_values *facts, struct group **group)
{
	struct catalog *catalog = &groups->answer->catalog;
	union key_value values[GROUP_KEY_COUNT] = {0};
	int count = key_values_take(catalog, groups->keys, facts, values);
	if (count < 0)
		return count;
	struct job job = {0};
	if (facts->source) {
		coverage_count_source(&groups->answer->coverage, facts->source);
		job = facts->source->job;
	}
	HASH_FIND(hh, groups->table, values, (size_t)count * sizeof(*values), *group);
	if (*group) {
		keep_shared_task(&(*group)->job, job);
		return 0;
	}
	int rc = CATALOG_ADD_ENTRY(catalog, groups->table, values, values,
				   (size_t)count * sizeof(*values), group);
	if (rc == 0) {
		(*group)->rollup = ROLLUP_EMPTY;
		(*group)->job = job;
	}
	return rc;
}

static size_t growing_bytes(const struct group *group)
{
	return stats_held_bytes(&group->rollup.stats) + group->duration_capacity * sizeof(uint64_t);
}

static int count_growth(struct groups *groups, const struct group *group, size_t before_bytes)
{
	size_t bytes = growing_bytes(group);
	return bytes > before_bytes
		       ? catalog_count_memory(&groups->answer->catalog, bytes - before_bytes)
		       : 0;
}

/* Adds the selected part of `running` to the intervals that it lies in. */
static int carry_in(struct groups *groups, struct group_values facts, struct window running)
{
	uint64_t length_ns = groups->interval_ns;
	running = window_overlap(running, groups->answer->selection.window);
	if (window_length_ns(running) / length_ns > MAX_CARRIED_INTERVALS)
		return failure_set(&groups->answer->failure, -E2BIG,
				   "a record lasts for too many intervals: give the window an end");
	int rc = 0;
	while (rc == 0 && !window_is_empty(running)) {
		facts.minute_ns = facts.hour_ns = running.from_ns - running.from_ns % length_ns;
		uint64_t until_ns = MIN(facts.minute_ns + length_ns, running.until_ns);
		struct group *group;
		rc = find_group(groups, &facts, &group);
		if (rc == 0)
			group->carried_in_ns =
				stats_sum(group->carried_in_ns, until_ns - running.from_ns);
		running.from_ns = until_ns;
	}
	return rc;
}

static uint64_t end_of_interval(const struct groups *groups, uint64_t start_ns)
{
	return MIN(start_ns + groups->interval_ns, groups->answer->selection.window.until_ns);
}

/* Moves the part of a record that runs after its group's interval to the intervals that follow. */
static int carry_out(struct groups *groups, struct group *group, const struct group_values *facts,
		     struct window record)
{
	record.from_ns = MAX(record.from_ns, end_of_interval(groups, facts->minute_ns));
	group->carried_out_ns = stats_sum(group->carried_out_ns, window_length_ns(record));
	return carry_in(groups, *facts, record);
}

int groups_add_rollup(struct groups *groups, const struct group_values *facts,
		      const struct rollup *rollup)
{
	struct group_values placed = *facts;
	uint64_t start_ns =
		groups->keys & GROUP_BIT(GROUP_HOUR) ? facts->hour_ns : facts->minute_ns;
	bool in_interval = groups->interval_ns && start_ns != VALUE_UNKNOWN;
	if (in_interval)
		placed.minute_ns = placed.hour_ns = start_ns - start_ns % groups->interval_ns;
	struct group *group;
	int rc = find_group(groups, &placed, &group);
	/* A rollup tells only when the last of its records ended. */
	uint64_t end_ns = rollup->extent.end_ns;
	if (rc == 0 && in_interval)
		rc = carry_out(groups, group, &placed,
			       (struct window){end_ns - MIN(end_ns, rollup->stats.max_ns), end_ns});
	if (rc < 0)
		return rc;
	size_t before_bytes = growing_bytes(group);
	rc = rollup_merge(&group->rollup, rollup);
	return rc < 0 ? rc : count_growth(groups, group, before_bytes);
}

static int add_row(struct groups *groups, struct group *group, const struct records *records,
		   size_t row)
{
	size_t before_bytes = growing_bytes(group);
	uint64_t count = group->rollup.stats.count;
	if (groups->exact &&
	    ARRAY_RESERVE(group->durations_ns, group->duration_capacity, count + 1) < 0)
		return -ENOMEM;
	if (groups->exact)
		group->durations_ns[count] = records->columns[COLUMN_DURATION][row];
	int rc = rollup_add_row(&group->rollup, records, row);
	return rc < 0 ? rc : count_growth(groups, group, before_bytes);
}

/* A shape's next record nearly always belongs where its last one did. */
struct cached_group {
	struct group *group;
	uint64_t device;
	uint64_t stream;
	uint64_t graph;
	const struct known_name *range;
	uint64_t minute_ns;
};

static int find_facts_of_row(struct groups *groups, const struct filtered_block *filtered,
			     size_t row, const struct cached_group *cached,
			     struct group_values *facts)
{
	const struct block_shape *shape = filtered_block_shape(filtered, row);
	*facts = (struct group_values){
		.source = filtered->source,
		.name = filtered->names[shape->name],
		.shape = &shape->shape,
		.stream = cached->stream,
		.graph = cached->graph,
		.range = cached->range,
		.minute_ns = cached->minute_ns,
		.hour_ns = cached->minute_ns - cached->minute_ns % HOUR_NS,
	};
	return catalog_device(&groups->answer->catalog, filtered->source, cached->device,
			      &facts->device);
}

int groups_add_earlier_block(struct groups *groups, const struct filtered_block *filtered,
			     const struct known_name *const *ranges)
{
	const struct records *records = &filtered->block.records;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < filtered->count; i++) {
		size_t row = filtered->rows[i];
		struct extent extent = extent_of_row(records, row);
		if (extent.first_ns >= groups->answer->selection.window.from_ns)
			continue;
		struct cached_group place = {.device = records_value(records, COLUMN_DEVICE, row),
					     .stream = records_value(records, COLUMN_STREAM, row),
					     .graph = records_value(records, COLUMN_GRAPH, row),
					     .range = ranges ? ranges[i] : NULL};
		struct group_values facts;
		rc = find_facts_of_row(groups, filtered, row, &place, &facts);
		if (rc == 0 && catalog_device_selected(&groups->answer->catalog, facts.device))
			rc = carry_in(groups, facts,
				      (struct window){extent.first_ns, extent.end_ns});
	}
	return rc;
}

int groups_add_block(struct groups *groups, const struct filtered_block *filtered,
		     const struct known_name *const *ranges)
{
	if (filtered->count == 0)
		return 0;
	const struct records *records = &filtered->block.records;
	struct cached_group *of_shape = calloc(filtered->block.shape_count, sizeof(*of_shape));
	int rc = of_shape ? 0 : -ENOMEM;
	uint64_t grain_ns = groups->interval_ns ?: MINUTE_NS;
	struct group_values facts;
	for (size_t i = 0; rc == 0 && i < filtered->count; i++) {
		size_t row = filtered->rows[i];
		uint64_t start_ns = records->columns[COLUMN_START][row];
		uint64_t device = records_value(records, COLUMN_DEVICE, row);
		uint64_t stream = groups->keys & GROUP_BIT(GROUP_STREAM)
					  ? records_value(records, COLUMN_STREAM, row)
					  : VALUE_UNKNOWN;
		uint64_t graph = groups->keys & GROUP_BIT(GROUP_GRAPH)
					 ? records_value(records, COLUMN_GRAPH, row)
					 : VALUE_UNKNOWN;
		const struct known_name *range = ranges ? ranges[i] : NULL;
		struct cached_group *cached = &of_shape[records->columns[COLUMN_SHAPE][row]];
		if (!cached->group || cached->device != device || cached->stream != stream ||
		    cached->graph != graph || cached->range != range ||
		    start_ns - cached->minute_ns >= grain_ns) {
			*cached = (struct cached_group){
				NULL, device, stream, graph, range, start_ns - start_ns % grain_ns};
			rc = find_facts_of_row(groups, filtered, row, cached, &facts);
			if (rc == 0)
				rc = find_group(groups, &facts, &cached->group);
		}
		if (rc == 0)
			rc = add_row(groups, cached->group, records, row);
		struct window record = {start_ns,
					start_ns + records->columns[COLUMN_DURATION][row]};
		if (rc == 0 && groups->interval_ns &&
		    record.until_ns > end_of_interval(groups, cached->minute_ns))
			rc = find_facts_of_row(groups, filtered, row, cached, &facts)
				     ?: carry_out(groups, cached->group, &facts, record);
	}
	free(of_shape);
	return rc;
}

static void group_free(struct group *group)
{
	rollup_release(&group->rollup);
	free(group->durations_ns);
	free(group);
}

void groups_release(struct groups *groups)
{
	HASH_RELEASE(groups->table, group_free);
	group_packer_release(&groups->packer);
}
