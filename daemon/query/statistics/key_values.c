/* Takes the values of keys from what is known of a record, and puts them into a group's message. */
#include "daemon/query/statistics/key_values.h"

static union key_value number_if(bool known, uint64_t number)
{
	return (union key_value){.number_plus_1 = known ? number + 1 : 0};
}

static int intern_text(struct catalog *catalog, const char *text, union key_value *value)
{
	return catalog_intern(catalog, text, text ? strlen(text) : 0, &value->address);
}

static int value_of(struct catalog *catalog, enum group_key key, const struct group_values *facts,
		    union key_value *value)
{
	const Kprof__Source *source =
		GROUPS_OF_RECORDS & GROUP_BIT(key) ? NULL : facts->source->stored.identity;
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
static void describe(const struct job *job, enum group_key key, union key_value value,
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

int key_values_take(struct catalog *catalog, unsigned keys, const struct group_values *facts,
		    union key_value values[GROUP_KEY_COUNT])
{
	int count = 0;
	for (unsigned rest = keys; rest; rest &= rest - 1) {
		int rc = value_of(catalog, __builtin_ctz(rest), facts, &values[count++]);
		if (rc < 0)
			return rc;
	}
	return count;
}

int key_values_join_sources(struct catalog *catalog, unsigned keys, const struct group_values *a,
			    const struct group_values *b)
{
	union key_value left[GROUP_KEY_COUNT] = {0}, right[GROUP_KEY_COUNT] = {0};
	int count = key_values_take(catalog, keys & GROUPS_OF_SOURCES, a, left);
	if (count > 0)
		count = key_values_take(catalog, keys & GROUPS_OF_SOURCES, b, right);
	if (count < 0)
		return count;
	for (int i = 0; i < count; i++)
		if (left[i].number_plus_1 != right[i].number_plus_1)
			return 0;
	const struct job *one = &a->source->job, *other = &b->source->job;
	return !(keys & GROUP_BIT(GROUP_JOB)) ||
	       (one->array_job == other->array_job && one->array_task == other->array_task);
}

Kprof__Group key_values_describe(struct key_values group, unsigned mask, Kprof__Shape *shape)
{
	Kprof__Group message = KPROF__GROUP__INIT;
	const union key_value *value = group.values;
	for (unsigned rest = group.keys; rest; rest &= rest - 1, value++)
		if (mask & GROUP_BIT(__builtin_ctz(rest)) && value->number_plus_1)
			describe(group.job, __builtin_ctz(rest), *value, &message, shape);
	return message;
}
