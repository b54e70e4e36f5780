/*
 * Compares each rank or GPU (a member) with its peers, kernel by kernel.
 *
 * A sample is one member's calls of one kernel. A cohort is the samples that can be compared: those
 * of one kernel in one job, and for GPUs also of one model. The cohort's median duration says how
 * long a member's calls would typically take. Collectives are added up apart from other kernels,
 * since their time is mostly waiting.
 */
#include "tools/kprofctl/analysis/stragglers/members.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* One member's calls of one kernel. */
struct sample {
	const Kprof__Group *group;
	struct member *member;
	double count;
	double total_ns;
	double count_ratio;
};

struct comparing {
	bool by_gpu;
	double threshold;
	struct sample *samples;
	size_t count;
	/* Room for a value of each sample. */
	double *values;
};

int members_compare_texts(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

double members_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_values);
	return count ? values[(count - 1) / 2] : NAN;
}

int members_compare_gpus(const Kprof__Group *a, const Kprof__Group *b)
{
	if (!a->gpu || !b->gpu)
		return COMPARE(a->gpu != NULL, b->gpu != NULL);
	if (a->gpu->uuid || b->gpu->uuid)
		return members_compare_texts(a->gpu->uuid, b->gpu->uuid);
	/* A number means the same GPU only within one process. */
	int difference = members_compare_texts(a->job, b->job);
	if (difference == 0)
		difference = members_compare_texts(a->host, b->host);
	if (difference == 0)
		difference = COMPARE(a->gpu->index, b->gpu->index);
	return difference ?: COMPARE(a->rank, b->rank);
}

static int compare_members(const Kprof__Group *a, const Kprof__Group *b, bool by_gpu)
{
	int by_job = members_compare_texts(a->job, b->job);
	if (by_job != 0)
		return by_job;
	return by_gpu ? members_compare_gpus(a, b) : COMPARE(a->rank, b->rank);
}

static int compare_by_member(const void *left, const void *right, void *context)
{
	const Kprof__Group *a = ((const struct sample *)left)->group;
	const Kprof__Group *b = ((const struct sample *)right)->group;
	return compare_members(a, b, ((const struct comparing *)context)->by_gpu)
		       ?: members_compare_gpus(a, b);
}

static void take_samples(struct comparing *comparing, const struct groups *groups,
			 struct members *members)
{
	for (size_t i = 0; i < groups->count; i++) {
		const struct group *group = &groups->items[i];
		const Kprof__Group *message = group->message;
		if (message->kernel &&
		    (comparing->by_gpu ? message->gpu != NULL : message->has_rank))
			comparing->samples[comparing->count++] =
				(struct sample){message, NULL, (double)group->stats.count,
						(double)group->stats.total_ns, NAN};
		else
			members->unplaced_records += group->stats.count;
	}
}

/* A rank that has touched several GPUs is shown with the one that it used most. */
static void find_members(struct comparing *comparing, struct members *members)
{
	struct sample *samples = comparing->samples;
	qsort_r(samples, comparing->count, sizeof(*samples), compare_by_member, comparing);
	double on_gpu_ns = 0;
	double most_ns = 0;
	for (size_t i = 0; i < comparing->count; i++) {
		const Kprof__Group *group = samples[i].group;
		if (i == 0 || compare_members(samples[i - 1].group, group, comparing->by_gpu)) {
			members->items[members->count++] = (struct member){.progress = NAN};
			on_gpu_ns = most_ns = 0;
		} else if (members_compare_gpus(samples[i - 1].group, group)) {
			on_gpu_ns = 0;
		}
		samples[i].member = &members->items[members->count - 1];
		on_gpu_ns += samples[i].total_ns;
		if (on_gpu_ns >= most_ns) {
			most_ns = on_gpu_ns;
			samples[i].member->suspect.group = group;
		}
	}
}

static bool share_job(const struct member *a, const struct member *b)
{
	return members_compare_texts(a->suspect.group->job, b->suspect.group->job) == 0;
}

static void mark_lone_gpus(struct members *members)
{
	for (size_t i = 0; i < members->count; i++) {
		struct member *member = &members->items[i];
		/* Processes with no job have nothing in common either. */
		member->alone = !member->suspect.group->job ||
				!((i > 0 && share_job(member - 1, member)) ||
				  (i + 1 < members->count && share_job(member, member + 1)));
	}
}

/* Samples that are equal here are compared with each other. */
static int compare_cohorts(const struct sample *a, const struct sample *b, bool by_gpu)
{
	int difference = COMPARE(a->group->kernel->id, b->group->kernel->id);
	if (difference == 0)
		difference = COMPARE(a->member->alone, b->member->alone);
	if (difference == 0 && !a->member->alone)
		difference = members_compare_texts(a->group->job, b->group->job);
	if (difference == 0 && by_gpu)
		difference = members_compare_texts(a->group->gpu->name, b->group->gpu->name);
	return difference;
}

static int compare_by_cohort(const void *left, const void *right, void *context)
{
	const struct sample *a = left;
	const struct sample *b = right;
	return compare_cohorts(a, b, ((const struct comparing *)context)->by_gpu)
		       ?: COMPARE(a->member, b->member);
}

/* Leaves one sample for each member of each cohort. */
static void sort_into_cohorts(struct comparing *comparing)
{
	struct sample *samples = comparing->samples;
	qsort_r(samples, comparing->count, sizeof(*samples), compare_by_cohort, comparing);
	size_t kept = 0;
	for (size_t i = 0; i < comparing->count; i++) {
		if (kept && compare_by_cohort(&samples[kept - 1], &samples[i], comparing) == 0) {
			samples[kept - 1].count += samples[i].count;
			samples[kept - 1].total_ns += samples[i].total_ns;
		} else {
			samples[kept++] = samples[i];
		}
	}
	comparing->count = kept;
}

static void add_compute(const struct sample *sample, double typical_ns, double threshold)
{
	struct member *member = sample->member;
	member->compute.own_ns += sample->total_ns;
	member->compute.typical_ns += typical_ns;
	if (sample->total_ns > typical_ns * (1 + threshold / 2))
		member->slower_ns += typical_ns;
	if (sample->total_ns - typical_ns > member->worst_excess_ns) {
		member->worst_excess_ns = sample->total_ns - typical_ns;
		member->suspect.worst_kernel = sample->group->kernel;
		member->suspect.worst_ratio = sample->total_ns / typical_ns;
	}
}

static void compare_cohort(const struct comparing *comparing, struct sample *samples, size_t count)
{
	double *values = comparing->values;
	for (size_t i = 0; i < count; i++)
		values[i] = samples[i].count;
	double typical_count = members_median(values, count);

	/* In a collective it is the slow member whose time is short. */
	bool waits = strcmp(samples->group->kernel->class_name, "communication") == 0;
	double sign = waits ? -1 : 1;
	for (size_t i = 0; i < count; i++)
		values[i] = sign * samples[i].total_ns / samples[i].count;
	double average_ns = sign * members_median(values, count);

	for (struct sample *sample = samples; sample < samples + count; sample++) {
		sample->count_ratio = sample->count / typical_count;
		sample->member->suspect.shared_kernels++;
		if (waits) {
			sample->member->waiting.own_ns += sample->total_ns;
			sample->member->waiting.typical_ns += average_ns * sample->count;
		} else {
			add_compute(sample, average_ns * sample->count, comparing->threshold);
		}
	}
}

static void compare_all_cohorts(struct comparing *comparing)
{
	struct sample *samples = comparing->samples;
	for (size_t first = 0, end = 0; first < comparing->count; first = end) {
		while (end < comparing->count &&
		       compare_cohorts(&samples[first], &samples[end], comparing->by_gpu) == 0)
			end++;
		if (end - first > 1)
			compare_cohort(comparing, samples + first, end - first);
	}
}

static int compare_by_owner(const void *a, const void *b)
{
	return COMPARE(((const struct sample *)a)->member, ((const struct sample *)b)->member);
}

static void find_progress(struct comparing *comparing)
{
	struct sample *samples = comparing->samples;
	qsort(samples, comparing->count, sizeof(*samples), compare_by_owner);
	for (size_t i = 0, known = 0; i < comparing->count; i++) {
		if (!isnan(samples[i].count_ratio))
			comparing->values[known++] = samples[i].count_ratio;
		if (i + 1 == comparing->count || samples[i + 1].member != samples[i].member) {
			samples[i].member->progress = members_median(comparing->values, known);
			known = 0;
		}
	}
}

int members_compare(const struct groups *groups, bool by_gpu, double threshold,
		    struct members *members)
{
	struct comparing comparing = {
		.by_gpu = by_gpu,
		.threshold = threshold,
		.samples = calloc(groups->count + 1, sizeof(struct sample)),
		.values = calloc(groups->count + 1, sizeof(double)),
	};
	*members = (struct members){.items = calloc(groups->count + 1, sizeof(struct member))};
	int rc = comparing.samples && comparing.values && members->items ? 0 : -ENOMEM;
	if (rc == 0) {
		take_samples(&comparing, groups, members);
		find_members(&comparing, members);
		if (by_gpu)
			mark_lone_gpus(members);
		sort_into_cohorts(&comparing);
		compare_all_cohorts(&comparing);
		find_progress(&comparing);
	}
	free(comparing.samples);
	free(comparing.values);
	return rc;
}
