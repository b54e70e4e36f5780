/* Reads a job from a source's labels, and matches the names that Slurm has for it. */
#include "proto/wire/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"

#define DIGITS "0123456789"
/* Slurm's ids have 32 bits. */
#define MAX_ID_DIGITS 10

static const char *find_label(Kprof__Label *const *labels, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(labels[i]->key, key) == 0)
			return *labels[i]->value ? labels[i]->value : NULL;
	return NULL;
}

struct job job_of_source(const Kprof__Source *source)
{
	return (struct job){
		source->job,
		find_label(source->labels, source->n_labels, JOB_LABEL_NAMESPACE),
		find_label(source->labels, source->n_labels, JOB_LABEL_ARRAY_JOB),
		find_label(source->labels, source->n_labels, JOB_LABEL_ARRAY_TASK),
	};
}

struct job job_of_group(const Kprof__Group *group)
{
	return (struct job){group->job, group->pod_namespace, group->array_job, group->array_task};
}

uint32_t job_world_size(const Kprof__Source *source)
{
	const char *text = find_label(source->labels, source->n_labels, "WORLD_SIZE");
	char *end = NULL;
	unsigned long size = text ? strtoul(text, &end, 10) : 0;
	return !end || *end || size > INT32_MAX ? 0 : (uint32_t)size;
}

static int compare_texts(const char *a, const char *b)
{
	if (a == b || !a || !b)
		return !a - !b;
	/* Most calls find the same job, and strverscmp is slow to say so. */
	return strcmp(a, b) ? strverscmp(a, b) : 0;
}

int job_compare(struct job a, struct job b)
{
	return compare_texts(a.name, b.name) ?: compare_texts(a.namespace, b.namespace);
}

/* Returns the number of digits at the start of the text, or 0 if they cannot be an id. */
static size_t id_length(const char *text)
{
	size_t length = strspn(text, DIGITS);
	return length <= MAX_ID_DIGITS ? length : 0;
}

static bool is_id(const char *text)
{
	return text && id_length(text) > 0 && text[id_length(text)] == '\0';
}

bool job_is_array_task(struct job job)
{
	return is_id(job.name) && is_id(job.array_job) && is_id(job.array_task);
}

void job_format(struct buffer *out, struct job job)
{
	if (job_is_array_task(job))
		text_append_format(out, "%s_%s", job.array_job, job.array_task);
	else
		text_append(out, job.name ? job.name : "-");
	if (job.namespace)
		text_append_format(out, " in namespace %s", job.namespace);
}

void job_set_in_source(Kprof__Source *source, struct job job, struct job_labels *room)
{
	const char *const pairs[][2] = {{JOB_LABEL_NAMESPACE, job.namespace},
					{JOB_LABEL_ARRAY_JOB, job.array_job},
					{JOB_LABEL_ARRAY_TASK, job.array_task}};
	source->job = (char *)job.name;
	source->labels = room->list;
	source->n_labels = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
		if (!pairs[i][1])
			continue;
		room->items[i] = (Kprof__Label)KPROF__LABEL__INIT;
		room->items[i].key = (char *)pairs[i][0];
		room->items[i].value = (char *)pairs[i][1];
		room->list[source->n_labels++] = &room->items[i];
	}
}

bool job_starts_with_sluid(const char *text)
{
	return text[0] == 's' &&
	       strspn(text + 1, DIGITS "ABCDEFGHJKMNPQRSTVWXYZ") == JOB_SLUID_LENGTH - 1;
}

static void add_label(struct slurm_name *name, const char *key, const char *value, size_t length)
{
	struct slurm_name_label *label = &name->labels[name->count++];
	label->key = key;
	snprintf(label->value, sizeof(label->value), "%.*s", (int)length, value);
}

struct slurm_name slurm_name_parse(const char *text, bool whole_array)
{
	struct slurm_name name = {0};
	size_t length = id_length(text);
	if (job_starts_with_sluid(text) && text[JOB_SLUID_LENGTH] == '\0') {
		name.any = true;
		add_label(&name, JOB_LABEL_SLUID, text, JOB_SLUID_LENGTH);
		add_label(&name, JOB_LABEL_CGROUP_SLUID, text, JOB_SLUID_LENGTH);
	} else if (whole_array && is_id(text)) {
		add_label(&name, JOB_LABEL_ARRAY_JOB, text, length);
	} else if (length > 0 && text[length] == '_' && is_id(text + length + 1)) {
		add_label(&name, JOB_LABEL_ARRAY_JOB, text, length);
		add_label(&name, JOB_LABEL_ARRAY_TASK, text + length + 1, MAX_ID_DIGITS);
	}
	return name;
}

bool job_has_name(const char *job, Kprof__Label *const *labels, size_t label_count,
		  const char *text, bool whole_array)
{
	if (job && strcmp(job, text) == 0)
		return true;
	struct slurm_name name = slurm_name_parse(text, whole_array);
	size_t found = 0;
	for (size_t i = 0; i < name.count; i++) {
		const char *value = find_label(labels, label_count, name.labels[i].key);
		found += value && strcmp(value, name.labels[i].value) == 0;
	}
	return found > 0 && (name.any || found == name.count);
}
