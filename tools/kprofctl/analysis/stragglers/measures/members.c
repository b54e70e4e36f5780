/* Sorts the groups of an answer by whose they are, and has the small statistics that all share. */
#include "tools/kprofctl/analysis/stragglers/measures/members.h"

#include <errno.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

/* Three standard deviations, as median absolute deviations of a normal distribution. */
#define OUTLIER_DEVIATIONS (3 * 1.4826)

int members_compare_texts(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}

int members_compare_jobs(const Kprof__Group *a, const Kprof__Group *b)
{
	/* Packed groups share their texts. */
	if (a->job == b->job && a->pod_namespace == b->pod_namespace)
		return 0;
	return job_compare(job_of_group(a), job_of_group(b));
}

/* Returns the index of the first item whose job compares with this one as `least` or more. */
static size_t find_bound(const void *items, size_t count, owner_getter *whose, struct job job,
			 int least)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (job_compare(job_of_group(whose(items, middle)), job) < least)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct index_range members_find_job(const void *items, size_t count, owner_getter *whose,
				    struct job job)
{
	size_t first = find_bound(items, count, whose, job, 0);
	return (struct index_range){first, find_bound(items, count, whose, job, 1) - first};
}

/* Returns the value that sorting would put at `place`. This is Hoare's quickselect. */
static double select_value(double *values, ptrdiff_t count, ptrdiff_t place)
{
	for (ptrdiff_t first = 0, last = count - 1; first < last;) {
		double pivot = values[place];
		ptrdiff_t low = first, high = last;
		while (low <= high) {
			while (values[low] < pivot)
				low++;
			while (values[high] > pivot)
				high--;
			if (low > high)
				break;
			double value = values[low];
			values[low++] = values[high];
			values[high--] = value;
		}
		if (high < place)
			first = low;
		if (place < low)
			last = high;
	}
	return values[place];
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
	return count ? select_value(values, (ptrdiff_t)count, (ptrdiff_t)(count - 1) / 2) : NAN;
}

struct norm members_norm(double *values, size_t count)
{
	count = keep_finite(values, count);
	double typical = members_median(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - typical);
	return (struct norm){typical, typical + OUTLIER_DEVIATIONS * members_median(values, count)};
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
	/* The ranks of one job are told apart by their numbers alone. */
	bool by_number =
		high && !members->by_gpu &&
		!members_compare_jobs(members->items->group, members->items[high - 1].group);
	if (by_number && members_compare_jobs(whose, members->items->group))
		return -1;
	/* Most jobs have all their ranks. */
	if (by_number && whose->rank < high &&
	    members->items[whose->rank].group->rank == whose->rank)
		return whose->rank;
	while (low < high) {
		size_t middle = (low + high) / 2;
		const Kprof__Group *other = members->items[middle].group;
		int order = by_number ? COMPARE(whose->rank, other->rank)
				      : compare_members(whose, other, members->by_gpu);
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

static int add_sample(struct samples *samples, const struct kernel_sum *sum, size_t member)
{
	if (ARRAY_RESERVE(samples->items, samples->capacity, samples->count + 1) < 0)
		return -ENOMEM;
	const Kprof__Kernel *kernel = sum->keys.work->kernel;
	samples->items[samples->count++] = (struct sample){
		.keys = &sum->keys,
		.kernel_id = kernel->id,
		.waits = strcmp(kernel->class_name, "communication") == 0,
		.member = member,
		.count = (double)sum->count,
		.total_ns = (double)sum->total_ns,
		.m2 = sum->m2,
	};
	return 0;
}

int members_take_samples(const struct members *members, struct kernel_slice sums,
			 struct samples *samples)
{
	for (const struct kernel_sum *sum = sums.items; sum < sums.items + sums.count; sum++) {
		ptrdiff_t member = members_find(members, sum->keys.whose);
		if (member >= 0 && sum->keys.work->kernel &&
		    add_sample(samples, sum, (size_t)member) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* What one member has run on one GPU. They are far fewer than the samples, and quicker to sort. */
struct gpu_use {
	const Kprof__Group *group;
	uint32_t rank;
	bool by_gpu;
	double total_ns;
	size_t member;
};

static int compare_uses(const void *left, const void *right)
{
	const struct gpu_use *a = left, *b = right;
	return compare_members(a->group, b->group, a->by_gpu)
		       ?: members_compare_gpus(a->group, b->group);
}

/* Any sequence will do to find a use, and ranks are quicker to compare than texts. */
static int compare_uses_by_rank(const void *left, const void *right)
{
	const struct gpu_use *a = left, *b = right;
	return (a->by_gpu ? 0 : COMPARE(a->rank, b->rank)) ?: compare_uses(a, b);
}

static int compare_use_pointers(const void *a, const void *b)
{
	return compare_uses(*(struct gpu_use *const *)a, *(struct gpu_use *const *)b);
}

/* A rank that has touched several GPUs is shown with the one that it used most. */
static void number_members(struct members *members, struct gpu_use **uses, size_t count)
{
	qsort(uses, count, sizeof(struct gpu_use *), compare_use_pointers);
	double most_ns = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 ||
		    compare_members(uses[i - 1]->group, uses[i]->group, members->by_gpu)) {
			members->count++;
			most_ns = 0;
		}
		uses[i]->member = members->count - 1;
		if (uses[i]->total_ns >= most_ns) {
			most_ns = uses[i]->total_ns;
			members->items[members->count - 1].group = uses[i]->group;
		}
	}
}

static void keep_use(void *use)
{
	(void)use;
}

/* Until the members are numbered, a sample's `member` is the index of its use. */
static int find_members(struct members *members)
{
	struct sample *first = members->samples.items, *end = first + members->samples.count;
	struct gpu_use *uses = calloc(members->samples.count, sizeof(*uses));
	struct gpu_use **listed = calloc(members->samples.count, sizeof(struct gpu_use *));
	void *tree = NULL;
	size_t count = 0;
	int rc = uses && listed ? 0 : -ENOMEM;
	for (struct sample *sample = first; rc == 0 && sample < end; sample++) {
		const Kprof__Group *whose = sample->keys->whose;
		uses[count] = (struct gpu_use){whose, whose->rank, .by_gpu = members->by_gpu};
		struct gpu_use **use = tsearch(&uses[count], &tree, compare_uses_by_rank);
		if (!use) {
			rc = -ENOMEM;
			break;
		}
		if (*use == &uses[count])
			listed[count++] = *use;
		(*use)->total_ns += sample->total_ns;
		sample->member = (size_t)(*use - uses);
	}
	if (rc == 0)
		number_members(members, listed, count);
	for (struct sample *sample = first; rc == 0 && sample < end; sample++)
		sample->member = uses[sample->member].member;
	tdestroy(tree, keep_use);
	free(listed);
	free(uses);
	return rc;
}

static int compare_by_kernel(const void *left, const void *right)
{
	const struct sample *a = left;
	const struct sample *b = right;
	return COMPARE(a->member, b->member) ?: COMPARE(a->kernel_id, b->kernel_id);
}

/* Each member's samples are brought together first, which leaves only short runs to be sorted. */
static int sort_samples(struct members *members)
{
	struct samples *samples = &members->samples;
	struct sample *sorted = calloc(samples->count, sizeof(*sorted));
	size_t *starts = calloc(members->count + 1, sizeof(*starts));
	if (!sorted || !starts) {
		free(sorted);
		free(starts);
		return -ENOMEM;
	}
	for (size_t i = 0; i < samples->count; i++)
		starts[samples->items[i].member + 1]++;
	for (size_t member = 1; member < members->count; member++)
		starts[member] += starts[member - 1];
	for (size_t i = 0; i < samples->count; i++)
		sorted[starts[samples->items[i].member]++] = samples->items[i];
	for (size_t member = 0, first = 0; member < members->count; first = starts[member++])
		qsort(&sorted[first], starts[member] - first, sizeof(*sorted), compare_by_kernel);
	free(starts);
	free(samples->items);
	*samples = (struct samples){sorted, samples->count, samples->count};
	return 0;
}

static void list_calls(struct members *members)
{
	struct sample *samples = members->samples.items;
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

int members_list(struct kernel_slice sums, bool by_gpu, struct members *members)
{
	*members = (struct members){by_gpu, .items = calloc(sums.count + 1, sizeof(struct member))};
	if (!members->items ||
	    ARRAY_RESERVE(members->samples.items, members->samples.capacity, sums.count + 1) < 0)
		return -ENOMEM;
	for (const struct kernel_sum *sum = sums.items; sum < sums.items + sums.count; sum++)
		if (sum->keys.work->kernel && members_include(sum->keys.whose, by_gpu) &&
		    add_sample(&members->samples, sum, 0) < 0)
			return -ENOMEM;
	if (members->samples.count == 0)
		return 0;
	int rc = find_members(members) ?: sort_samples(members);
	if (rc == 0)
		list_calls(members);
	return rc;
}

void members_release(struct members *members)
{
	free(members->items);
	free(members->samples.items);
	*members = (struct members){0};
}
