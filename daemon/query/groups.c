/*
 * Keeps a hash table of groups, whose key is the values of the group keys in use. Texts are
 * interned in the catalog, so each value is one word and keys compare as bytes.
 */
#include "daemon/query/groups.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

/* One record may run on through this many intervals. */
#define MAX_CARRIED_INTERVALS 10000

/* A key's value is an address in the catalog, or a number. It is all zeros if it is not known. */
union value {
	const void *address;
	uint64_t number_plus_1;
};

struct group {
	UT_hash_handle hh;
	struct rollup rollup;
	uint64_t *durations_ns;
	size_t duration_capacity;
	/* With the key "job", this is the group's job. It has an array's task if all sources agree.
	 */
	struct job job;
	/* Earlier records ran this long in the group's interval, and its own this long after it. */
	uint64_t carried_in_ns;
	uint64_t carried_out_ns;
	/* There is a value for each key in use. */
	union value values[];
};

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

/* Any other key is taken to depend on the source, which is safe for a new one. */
#define KEYS_OF_RECORDS                                                              \
	(GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE) | GROUP_BIT(GROUP_CLASS) |  \
	 GROUP_BIT(GROUP_SHAPE) | GROUP_BIT(GROUP_STREAM) | GROUP_BIT(GROUP_GRAPH) | \
	 GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR))

struct split groups_split(const struct groups *groups)
{
	unsigned keys = groups->keys;
	bool by_device = keys & GROUP_BIT(GROUP_GPU) ||
			 selection_uses(&groups->answer->selection, FILTER_GPU);
	return (struct split){
		.shape = keys & GROUP_BIT(GROUP_SHAPE),
		.source = by_device || keys & ~KEYS_OF_RECORDS,
		.device = by_device,
		.stream = keys & GROUP_BIT(GROUP_STREAM),
		.graph = keys & GROUP_BIT(GROUP_GRAPH),
		.minute = keys & (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR)),
	};
}

static union value number_if(bool known, uint64_t number)
{
	return (union value){.number_plus_1 = known ? number + 1 : 0};
}

static int intern_text(struct catalog *catalog, const char *text, union value *value)
{
	return catalog_intern(catalog, text, text ? strlen(text) : 0, &value->address);
}

static int value_of(struct catalog *catalog, enum group_key key, const struct group_values *facts,
		    union value *value)
{
	const Kprof__Source *source =
		KEYS_OF_RECORDS & GROUP_BIT(key) ? NULL : facts->source->stored.identity;
	int rc = 0;
	*value = number_if(false, 0);
	switch (key) {
	case GROUP_KERNEL:
		value->address = &facts->name->kernel;
		break;
	case GROUP_BASE:
		rc = catalog_base_name(catalog, facts->name);
		value->address = facts->name->base;
		break;
	case GROUP_CLASS:
		value->address = facts->name->kernel.class_name;
		break;
	case GROUP_SHAPE:
		return shape_is_none(facts->shape)
			       ? 0
			       : catalog_intern(catalog, facts->shape, sizeof(*facts->shape),
						&value->address);
	case GROUP_STREAM:
		*value = number_if(true, facts->stream);
		break;
	case GROUP_GRAPH:
		*value = number_if(true, facts->graph);
		break;
	case GROUP_RANGE:
	case GROUP_OUTER_RANGE:
		value->address = facts->range ? facts->range->kernel.name : NULL;
		break;
	case GROUP_GPU:
		value->address = facts->device ? facts->device->canonical : NULL;
		break;
	case GROUP_JOB:
		rc = catalog_job(catalog, facts->source);
		value->address = facts->source->job_key;
		break;
	case GROUP_NAMESPACE:
		rc = catalog_job(catalog, facts->source);
		value->address = facts->source->job.namespace;
		break;
	case GROUP_USER:
		*value = number_if(source->has_uid, source->uid);
		break;
	case GROUP_RANK:
		*value = number_if(source->has_rank, source->rank);
		break;
	case GROUP_HOST:
		return intern_text(catalog, source->host, value);
	case GROUP_PID:
		*value = number_if(source->has_pid, source->pid);
		break;
	case GROUP_MINUTE:
		*value = number_if(true, facts->minute_ns);
		break;
	case GROUP_HOUR:
		*value = number_if(true, facts->hour_ns);
		break;
	case GROUP_KEY_COUNT:
		break;
	}
	return rc;
}

#define SET_NUMBER(message, field, value) \
	((message)->has_##field = true,   \
	 (message)->field = (__typeof__((message)->field))((value).number_plus_1 - 1))

/* Puts a known value into the message. */
static void describe(const struct job *job, enum group_key key, union value value,
		     Kprof__Group *message, Kprof__Shape *shape)
{
	void *address = (void *)value.address;
	switch (key) {
	case GROUP_KERNEL:
		message->kernel = address;
		break;
	case GROUP_BASE:
		message->base_name = address;
		break;
	case GROUP_CLASS:
		message->class_name = address;
		break;
	case GROUP_SHAPE:
		shape_to_message(address, shape);
		message->shape = shape;
		break;
	case GROUP_STREAM:
		SET_NUMBER(message, stream, value);
		break;
	case GROUP_GRAPH:
		SET_NUMBER(message, graph, value);
		break;
	case GROUP_RANGE:
	case GROUP_OUTER_RANGE:
		message->range = address;
		break;
	case GROUP_GPU:
		message->gpu = &((struct known_device *)address)->facts;
		message->host = ((struct known_device *)address)->source->stored.identity->host;
		/* A GPU with no UUID is known only within its source. */
		if (!message->gpu->uuid)
			message->job =
				((struct known_device *)address)->source->stored.identity->job;
		break;
	case GROUP_JOB:
		message->job = (char *)job->name;
		message->pod_namespace = (char *)job->namespace;
		message->array_job = (char *)job->array_job;
		message->array_task = (char *)job->array_task;
		break;
	case GROUP_NAMESPACE:
		message->pod_namespace = address;
		break;
	case GROUP_USER:
		SET_NUMBER(message, uid, value);
		break;
	case GROUP_RANK:
		SET_NUMBER(message, rank, value);
		break;
	case GROUP_HOST:
		message->host = address;
		break;
	case GROUP_PID:
		SET_NUMBER(message, pid, value);
		break;
	case GROUP_MINUTE:
		SET_NUMBER(message, minute_ns, value);
		break;
	case GROUP_HOUR:
		SET_NUMBER(message, hour_ns, value);
		break;
	case GROUP_KEY_COUNT:
		break;
	}
}

static int add_group(struct groups *groups, const union value *values, size_t bytes,
		     struct group **out)
{
	int rc = catalog_count_memory(&groups->answer->catalog, sizeof(struct group) + bytes);
	struct group *group = rc == 0 ? calloc(1, sizeof(*group) + bytes) : NULL;
	if (!group)
		return rc < 0 ? rc : -ENOMEM;
	group->rollup = ROLLUP_EMPTY;
	memcpy(group->values, values, bytes);
	HASH_ADD_KEYPTR(hh, groups->table, group->values, bytes, group);
	if (!HASH_ADDED(group)) {
		free(group);
		return -ENOMEM;
	}
	*out = group;
	return 0;
}

/* The tasks of an array are one job if KPROF_JOB gives them one name. The texts are interned. */
static void keep_shared_task(struct job *job, struct job other)
{
	if (job->array_job != other.array_job)
		job->array_job = NULL;
	if (job->array_task != other.array_task || !job->array_job)
		job->array_task = NULL;
}

/* Fills in a value for each key in use. Returns their number, or a negative errno. */
static int take_values(struct groups *groups, const struct group_values *facts, union value *values)
{
	int count = 0;
	for (unsigned rest = groups->keys; rest; rest &= rest - 1) {
		int rc = value_of(&groups->answer->catalog, __builtin_ctz(rest), facts,
				  &values[count++]);
		if (rc < 0)
			return rc;
	}
	return count;
}

static int find_group(struct groups *groups, const struct group_values *facts, struct group **group)
{
	union value values[GROUP_KEY_COUNT] = {0};
	int count = take_values(groups, facts, values);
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
	int rc = add_group(groups, values, (size_t)count * sizeof(*values), group);
	if (rc == 0)
		(*group)->job = job;
	return rc;
}

int groups_join_sources(const struct groups *groups, struct known_source *a, struct known_source *b)
{
	struct catalog *catalog = &groups->answer->catalog;
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (!(groups->keys & GROUPS_OF_SOURCES & GROUP_BIT(key)))
			continue;
		union value left = {0}, right = {0};
		int rc = value_of(catalog, key, &(struct group_values){.source = a}, &left)
				 ?: value_of(catalog, key, &(struct group_values){.source = b},
					     &right);
		if (rc < 0 || left.number_plus_1 != right.number_plus_1)
			return rc;
	}
	return !(groups->keys & GROUP_BIT(GROUP_JOB)) ||
	       (a->job.array_job == b->job.array_job && a->job.array_task == b->job.array_task);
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

static int compare_durations(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

static void take_percentiles(struct group *group, uint64_t *percentiles_ns)
{
	uint64_t count = group->rollup.stats.count;
	qsort(group->durations_ns, count, sizeof(uint64_t), compare_durations);
	for (size_t i = 0; i < STATS_PERCENTILE_COUNT; i++)
		percentiles_ns[i] =
			group->durations_ns[stats_percentile_rank(count, stats_percentiles[i]) - 1];
}

/* A group's values of all keys in use, and its job. */
struct group_keys {
	const union value *values;
	const struct job *job;
};

/* Returns a message with the values of the keys in a mask. It may point to *shape. */
static Kprof__Group describe_keys(const struct groups *groups, struct group_keys keys,
				  unsigned mask, Kprof__Shape *shape)
{
	Kprof__Group message = KPROF__GROUP__INIT;
	const union value *value = keys.values;
	for (unsigned rest = groups->keys; rest; rest &= rest - 1, value++)
		if (mask & GROUP_BIT(__builtin_ctz(rest)) && value->number_plus_1)
			describe(keys.job, __builtin_ctz(rest), *value, &message, shape);
	return message;
}

/* Sets *number to that of the values of the keys in a mask, which get one if they are new. */
static int pack_keys(struct groups *groups, struct group_keys keys, unsigned mask, uint64_t *number)
{
	union value values[GROUP_KEY_COUNT + 3];
	size_t count = 0;
	values[count++] = number_if(true, mask);
	const union value *value = keys.values;
	for (unsigned rest = groups->keys; rest; rest &= rest - 1, value++)
		if (mask & GROUP_BIT(__builtin_ctz(rest)))
			values[count++] = *value;
	if (groups->keys & mask & GROUP_BIT(GROUP_JOB)) {
		values[count++] = number_if(true, (uintptr_t)keys.job->array_job);
		values[count++] = number_if(true, (uintptr_t)keys.job->array_task);
	}
	size_t bytes = count * sizeof(*values);
	if (group_packer_find_keys(&groups->packer, values, bytes, number))
		return 0;
	/* Shapes need records, so they are never packed. */
	return group_packer_add_keys(&groups->packer, values, bytes,
				     describe_keys(groups, keys, mask, NULL), number);
}

static int pack_group(struct groups *groups, struct group_keys keys, const struct rollup *rollup)
{
	uint64_t work_keys = 0, other_keys = 0;
	int rc = pack_keys(groups, keys, GROUPS_OF_WORK, &work_keys)
			 ?: pack_keys(groups, keys, ~GROUPS_OF_WORK, &other_keys);
	return rc == 0 ? group_packer_add(&groups->packer, work_keys, other_keys, rollup) : rc;
}

static void count_complete_group(struct groups *groups, const struct rollup *rollup)
{
	extent_merge(&groups->answer->coverage.extent, rollup->extent);
	groups->total_ns = stats_sum(groups->total_ns, rollup->stats.total_ns);
}

int groups_add_whole_group(struct groups *groups, const struct group_values *facts,
			   const struct rollup *rollup)
{
	assert(groups->packs);
	union value values[GROUP_KEY_COUNT] = {0};
	int rc = take_values(groups, facts, values);
	if (rc < 0)
		return rc;
	coverage_count_source(&groups->answer->coverage, facts->source);
	count_complete_group(groups, rollup);
	return pack_group(groups, (struct group_keys){values, &facts->source->job}, rollup);
}

static int send_group(struct groups *groups, struct group *group)
{
	Kprof__Shape shape;
	Kprof__Group message = describe_keys(
		groups, (struct group_keys){group->values, &group->job}, groups->keys, &shape);
	uint64_t percentiles_ns[STATS_PERCENTILE_COUNT];
	if (groups->exact && group->rollup.stats.count) {
		take_percentiles(group, percentiles_ns);
		message.n_exact_percentiles_ns = STATS_PERCENTILE_COUNT;
		message.exact_percentiles_ns = percentiles_ns;
	}
	uint64_t total_ns = group->rollup.stats.total_ns;
	message.has_running_ns = groups->interval_ns != 0;
	message.running_ns =
		stats_sum(total_ns - MIN(total_ns, group->carried_out_ns), group->carried_in_ns);
	message.has_last_start_ns = group->rollup.stats.count > 0;
	message.last_start_ns = group->rollup.extent.last_ns;
	message.statistics = stats_to_message(&group->rollup.stats);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_groups = 1;
	reply.groups = (Kprof__Group *[]){&message};
	int rc = message.statistics ? replies_add(&groups->answer->replies, &reply) : -ENOMEM;
	kprof__statistics__free_unpacked(message.statistics, NULL);
	return rc;
}

int groups_send(struct groups *groups)
{
	int rc = 0;
	for (struct group *group = groups->table; rc == 0 && group; group = group->hh.next) {
		count_complete_group(groups, &group->rollup);
		if (groups->packs)
			rc = pack_group(groups, (struct group_keys){group->values, &group->job},
					&group->rollup);
		else
			rc = send_group(groups, group);
	}
	coverage_note(&groups->answer->coverage, CAVEAT_SATURATED, groups->total_ns == UINT64_MAX,
		      WINDOW_ALL);
	return rc == 0 && groups->packs ? group_packer_send(&groups->packer) : rc;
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
