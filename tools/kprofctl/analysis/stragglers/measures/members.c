/* Sorts the groups of an answer by whose they are, and has the small statistics that all share. */
#include "tools/kprofctl/analysis/stragglers/measures/members.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

/* Three standard deviations, as median absolute deviations of a normal distribution. */
#define OUTLIER_DEVIATIONS (3 * 1.4826)

const struct grouping members_grouping = {
	.keys = {GROUP_KERNEL, GROUP_JOB, GROUP_RANK, GROUP_HOST, GROUP_GPU}, .count = 5};

int members_compare_texts(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

int members_compare_jobs(const Kprof__Group *a, const Kprof__Group *b)
{
	return job_compare(job_of_group(a), job_of_group(b));
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static size_t keep_finite(double *values, size_t count)
{
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		if (isfinite(values[i]))
			values[kept++] = values[i];
	return kept;
}

double members_median(double *values, size_t count)
{
	count = keep_finite(values, count);
	qsort(values, count, sizeof(*values), compare_values);
	return count ? values[(count - 1) / 2] : NAN;
}

struct norm members_norm(double *values, size_t count)
{
	count = keep_finite(values, count);
	double typical = members_median(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - typical);
	return (struct norm){typical, typical + OUTLIER_DEVIATIONS * members_median(values, count)};
}

bool sample_waits(const struct sample *sample)
{
	return strcmp(sample->group->kernel->class_name, "communication") == 0;
}

bool members_same_device(const Kprof__Device *a, const Kprof__Device *b)
{
	if (!a || !b)
		return !a && !b;
	return members_compare_texts(a->uuid, b->uuid) == 0 && a->index == b->index;
}

int members_compare_gpus(const Kprof__Group *a, const Kprof__Group *b)
{
	if (!a->gpu || !b->gpu)
		return COMPARE(a->gpu != NULL, b->gpu != NULL);
	if (a->gpu->uuid || b->gpu->uuid)
		return members_compare_texts(a->gpu->uuid, b->gpu->uuid);
	/* A number means the same GPU only within one process. */
	int difference = members_compare_jobs(a, b);
	if (difference == 0)
		difference = members_compare_texts(a->host, b->host);
	if (difference == 0)
		difference = COMPARE(a->gpu->index, b->gpu->index);
	return difference ?: COMPARE(a->rank, b->rank);
}

static int compare_members(const Kprof__Group *a, const Kprof__Group *b, bool by_gpu)
{
	int by_job = members_compare_jobs(a, b);
	if (by_job != 0)
		return by_job;
	return by_gpu ? members_compare_gpus(a, b) : COMPARE(a->rank, b->rank);
}

bool members_include(const Kprof__Group *group, bool by_gpu)
{
	return by_gpu ? group->gpu != NULL : group->has_rank;
}

ptrdiff_t members_find(const struct members *members, const Kprof__Group *whose)
{
	size_t low = 0, high = members_include(whose, members->by_gpu) ? members->count : 0;
	while (low < high) {
		size_t middle = (low + high) / 2;
		int order = compare_members(whose, members->items[middle].group, members->by_gpu);
		if (order == 0)
			return (ptrdiff_t)middle;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return -1;
}

ptrdiff_t members_find_rank(const struct members *members, struct job job, uint32_t rank)
{
	return members_find(members, &(Kprof__Group){.job = (char *)job.name,
						     .pod_namespace = (char *)job.namespace,
						     .has_rank = true,
						     .rank = rank});
}

static int add_sample(struct samples *samples, const struct group *group, size_t member)
{
	if (ARRAY_RESERVE(samples->items, samples->capacity, samples->count + 1) < 0)
		return -ENOMEM;
	samples->items[samples->count++] =
		(struct sample){group->message, member, (double)group->stats.count,
				(double)group->stats.total_ns, group->stats.m2};
	return 0;
}

int members_take_samples(const struct members *members, const struct group *groups, size_t count,
			 struct samples *samples)
{
	for (const struct group *group = groups; group < groups + count; group++) {
		ptrdiff_t member = members_find(members, group->message);
		if (member >= 0 && group->message->kernel &&
		    add_sample(samples, group, (size_t)member) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_by_owner(const void *left, const void *right, void *members)
{
	const Kprof__Group *a = ((const struct sample *)left)->group;
	const Kprof__Group *b = ((const struct sample *)right)->group;
	return compare_members(a, b, ((const struct members *)members)->by_gpu)
		       ?: members_compare_gpus(a, b);
}

/* A rank that has touched several GPUs is shown with the one that it used most. */
static void find_members(struct members *members)
{
	struct sample *samples = members->samples.items;
	qsort_r(samples, members->samples.count, sizeof(*samples), compare_by_owner, members);
	double on_gpu_ns = 0;
	double most_ns = 0;
	for (size_t i = 0; i < members->samples.count; i++) {
		const Kprof__Group *group = samples[i].group;
		if (i == 0 || compare_members(samples[i - 1].group, group, members->by_gpu)) {
			members->count++;
			on_gpu_ns = most_ns = 0;
		} else if (members_compare_gpus(samples[i - 1].group, group)) {
			on_gpu_ns = 0;
		}
		samples[i].member = members->count - 1;
		on_gpu_ns += samples[i].total_ns;
		if (on_gpu_ns >= most_ns) {
			most_ns = on_gpu_ns;
			members->items[members->count - 1].group = group;
		}
	}
}

static int compare_by_kernel(const void *left, const void *right)
{
	const struct sample *a = left;
	const struct sample *b = right;
	return COMPARE(a->member, b->member) ?: COMPARE(a->group->kernel->id, b->group->kernel->id);
}

static void list_calls(struct members *members)
{
	struct sample *samples = members->samples.items;
	qsort(samples, members->samples.count, sizeof(*samples), compare_by_kernel);
	size_t kept = 0;
	for (size_t i = 0; i < members->samples.count; i++) {
		if (kept && compare_by_kernel(&samples[kept - 1], &samples[i]) == 0) {
			samples[kept - 1].count += samples[i].count;
			samples[kept - 1].total_ns += samples[i].total_ns;
			samples[kept - 1].m2 += samples[i].m2;
			continue;
		}
		struct member *member = &members->items[samples[i].member];
		if (member->call_count++ == 0)
			member->calls = &samples[kept];
		samples[kept++] = samples[i];
	}
	members->samples.count = kept;
}

int members_list(const struct group *groups, size_t count, bool by_gpu, struct members *members)
{
	*members = (struct members){by_gpu, .items = calloc(count + 1, sizeof(struct member))};
	if (!members->items)
		return -ENOMEM;
	for (const struct group *group = groups; group < groups + count; group++)
		if (group->message->kernel && members_include(group->message, by_gpu) &&
		    add_sample(&members->samples, group, 0) < 0)
			return -ENOMEM;
	if (members->samples.count) {
		find_members(members);
		list_calls(members);
	}
	return 0;
}

void members_release(struct members *members)
{
	free(members->items);
	free(members->samples.items);
	*members = (struct members){0};
}
