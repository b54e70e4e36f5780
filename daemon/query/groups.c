/*
 * Keeps a hash table of groups, whose key is the values of the group keys in use. Texts are
 * interned in the catalog, so each value is one word and keys compare as bytes.
 */
#include "daemon/query/groups.h"

#include <errno.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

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
	if (groups->keys & (GROUP_BIT(GROUP_MINUTE) | GROUP_BIT(GROUP_HOUR)))
		answer->coverage.loss_series.interval_ns =
			groups->keys & GROUP_BIT(GROUP_MINUTE) ? MINUTE_NS : HOUR_NS;
	if (groups->keys & GROUP_BIT(GROUP_RANGE) && groups->keys & GROUP_BIT(GROUP_OUTER_RANGE))
		return failure_set(&answer->failure, -EINVAL,
				   "--by takes range or range:outer, but not both. "
				   "--range NAME --by range gives the ranges inside one");
	return 0;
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
	const Kprof__Source *source = facts->source->stored.identity;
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
static void describe(const struct group *group, enum group_key key, union value value,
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
		message->job = (char *)group->job.name;
		message->pod_namespace = (char *)group->job.namespace;
		message->array_job = (char *)group->job.array_job;
		message->array_task = (char *)group->job.array_task;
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

static int find_group(struct groups *groups, const struct group_values *facts, struct group **group)
{
	union value values[GROUP_KEY_COUNT] = {0};
	size_t count = 0;
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		int rc = groups->keys & GROUP_BIT(key)
				 ? value_of(&groups->answer->catalog, key, facts, &values[count++])
				 : 0;
		if (rc < 0)
			return rc;
	}
	coverage_count_source(&groups->answer->coverage, facts->source);
	HASH_FIND(hh, groups->table, values, count * sizeof(*values), *group);
	if (*group) {
		keep_shared_task(&(*group)->job, facts->source->job);
		return 0;
	}
	int rc = add_group(groups, values, count * sizeof(*values), group);
	if (rc == 0)
		(*group)->job = facts->source->job;
	return rc;
}

static size_t growing_bytes(const struct group *group)
{
	const struct stats *stats = &group->rollup.stats;
	return (stats->histogram.length + group->duration_capacity) * sizeof(uint64_t) +
	       stats->metric_count * 4 * sizeof(struct metric_sum);
}

static int count_growth(struct groups *groups, const struct group *group, size_t before_bytes)
{
	size_t bytes = growing_bytes(group);
	return bytes > before_bytes
		       ? catalog_count_memory(&groups->answer->catalog, bytes - before_bytes)
		       : 0;
}

int groups_add_rollup(struct groups *groups, const struct group_values *facts,
		      const struct rollup *rollup)
{
	struct group *group;
	int rc = find_group(groups, facts, &group);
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

static int find_group_of_row(struct groups *groups, const struct filtered_block *filtered,
			     size_t row, struct cached_group *cached)
{
	const struct block_shape *shape = filtered_block_shape(filtered, row);
	struct group_values facts = {
		.source = filtered->source,
		.name = filtered->names[shape->name],
		.shape = &shape->shape,
		.stream = cached->stream,
		.graph = cached->graph,
		.range = cached->range,
		.minute_ns = cached->minute_ns,
		.hour_ns = cached->minute_ns - cached->minute_ns % HOUR_NS,
	};
	int rc = catalog_device(&groups->answer->catalog, filtered->source, cached->device,
				&facts.device);
	return rc < 0 ? rc : find_group(groups, &facts, &cached->group);
}

int groups_add_block(struct groups *groups, const struct filtered_block *filtered,
		     const struct known_name *const *ranges)
{
	if (filtered->count == 0)
		return 0;
	const struct records *records = &filtered->block.records;
	struct cached_group *of_shape = calloc(filtered->block.shape_count, sizeof(*of_shape));
	int rc = of_shape ? 0 : -ENOMEM;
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
		    start_ns - cached->minute_ns >= MINUTE_NS) {
			*cached = (struct cached_group){NULL,   device,
							stream, graph,
							range,  start_ns - start_ns % MINUTE_NS};
			rc = find_group_of_row(groups, filtered, row, cached);
		}
		if (rc == 0)
			rc = add_row(groups, cached->group, records, row);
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

static int send_group(struct groups *groups, struct group *group)
{
	Kprof__Group message = KPROF__GROUP__INIT;
	Kprof__Shape shape;
	const union value *value = group->values;
	for (int key = 0; key < GROUP_KEY_COUNT; key++) {
		if (groups->keys & GROUP_BIT(key) && value->number_plus_1)
			describe(group, key, *value, &message, &shape);
		value += (groups->keys & GROUP_BIT(key)) != 0;
	}
	uint64_t percentiles_ns[STATS_PERCENTILE_COUNT];
	if (groups->exact) {
		take_percentiles(group, percentiles_ns);
		message.n_exact_percentiles_ns = STATS_PERCENTILE_COUNT;
		message.exact_percentiles_ns = percentiles_ns;
	}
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
	struct coverage *coverage = &groups->answer->coverage;
	uint64_t total_ns = 0;
	int rc = 0;
	for (struct group *group = groups->table; rc == 0 && group; group = group->hh.next) {
		extent_merge(&coverage->extent, group->rollup.extent);
		total_ns = stats_sum(total_ns, group->rollup.stats.total_ns);
		rc = send_group(groups, group);
	}
	coverage_note(coverage, CAVEAT_SATURATED, total_ns == UINT64_MAX, WINDOW_ALL);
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
}
