/*
 * Decides which ranks or GPUs are flagged, and why.
 *
 * Each has a few measurements, its symptoms. It is flagged if one of them is both over the user's
 * threshold and an outlier among its peers. The spread is measured by the median absolute
 * deviation, which one slow peer cannot inflate.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "tools/kprofctl/analysis/stragglers/members.h"

/* Three standard deviations, as median absolute deviations of a normal distribution. */
#define OUTLIER_DEVIATIONS (3 * 1.4826)

const struct grouping suspects_grouping = {
	.keys = {GROUP_KERNEL, GROUP_JOB, GROUP_RANK, GROUP_HOST, GROUP_GPU}, .count = 5};

/* What is measured of each suspect. More is worse, and NAN is not known. */
enum symptom {
	SYMPTOM_KERNELS,
	/* Those below are scaled to the typical number of calls. */
	SYMPTOM_IDLE,
	SYMPTOM_OWN_TIME, /* wall time, less that in which it only waited for others */
	SYMPTOM_LATENESS, /* how much less it waited than is typical */
	SYMPTOM_COUNT
};

struct symptoms {
	double of[SYMPTOM_COUNT];
};

struct norm {
	double typical;
	/* Above this, a value is outside the spread of the peers. */
	double limit;
};

/* `values` is room for `count` of them. */
static struct norm norm_of(const struct symptoms *peers, size_t count, enum symptom symptom,
			   double *values)
{
	size_t known = 0;
	for (size_t i = 0; i < count; i++)
		if (isfinite(peers[i].of[symptom]))
			values[known++] = peers[i].of[symptom];
	double typical = members_median(values, known);
	for (size_t i = 0; i < known; i++)
		values[i] = fabs(values[i] - typical);
	return (struct norm){typical, typical + OUTLIER_DEVIATIONS * members_median(values, known)};
}

struct judging {
	double threshold;
	struct members members;
	/* Room for one of each member. */
	struct symptoms *symptoms;
	double *values;
};

static int start_judging(struct judging *judging, const struct groups *groups, bool by_gpu,
			 struct suspects *suspects)
{
	int rc = members_compare(groups, by_gpu, judging->threshold, &judging->members);
	size_t room = judging->members.count + 1;
	judging->symptoms = calloc(room, sizeof(*judging->symptoms));
	judging->values = calloc(room, sizeof(*judging->values));
	*suspects = (struct suspects){.items = calloc(room, sizeof(*suspects->items)),
				      .unplaced_records = judging->members.unplaced_records};
	return rc == 0 && judging->symptoms && judging->values && suspects->items ? 0 : -ENOMEM;
}

static double sort_key(const struct suspect *suspect)
{
	return isfinite(suspect->slowdown) ? suspect->slowdown : -1;
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left;
	const struct suspect *b = right;
	if (!a->causes != !b->causes)
		return a->causes ? -1 : 1;
	if (sort_key(a) != sort_key(b))
		return sort_key(a) > sort_key(b) ? -1 : 1;
	int by_job = members_compare_texts(a->group->job, b->group->job);
	if (by_job != 0)
		return by_job;
	if (a->group->rank != b->group->rank)
		return a->group->rank < b->group->rank ? -1 : 1;
	return members_compare_gpus(a->group, b->group);
}

static int finish_judging(struct judging *judging, struct suspects *suspects, int rc)
{
	if (rc == 0)
		qsort(suspects->items, suspects->count, sizeof(*suspects->items), compare_suspects);
	free(judging->members.items);
	free(judging->symptoms);
	free(judging->values);
	return rc;
}

static double ratio_of(struct spent spent)
{
	return spent.typical_ns > 0 ? spent.own_ns / spent.typical_ns : NAN;
}

static bool is_on_gpu(const Kprof__Busy *busy, const Kprof__Device *gpu)
{
	if (!busy->gpu || !gpu)
		return !busy->gpu && !gpu;
	return members_compare_texts(busy->gpu->uuid, gpu->uuid) == 0 &&
	       busy->gpu->index == gpu->index;
}

static struct symptoms symptoms_of(const struct member *member, const struct busy_times *times)
{
	const Kprof__Group *group = member->suspect.group;
	double idle_ns = 0;
	double own_ns = 0;
	for (size_t i = 0; i < times->count; i++) {
		const Kprof__Busy *busy = times->items[i];
		if (!busy->source->has_rank || busy->source->rank != group->rank ||
		    members_compare_texts(busy->source->job, group->job) != 0 ||
		    !is_on_gpu(busy, group->gpu) || busy->compute_ns + busy->communication_ns == 0)
			continue;
		idle_ns += (double)(busy->to_ns - busy->from_ns - busy->busy_ns);
		own_ns += (double)(busy->to_ns - busy->from_ns - busy->exposed_communication_ns);
	}
	double progress = own_ns > 0 ? member->progress : NAN;
	struct spent waiting = member->waiting;
	return (struct symptoms){{
		[SYMPTOM_KERNELS] = ratio_of(member->compute),
		[SYMPTOM_IDLE] = idle_ns / progress,
		[SYMPTOM_OWN_TIME] = own_ns / progress,
		[SYMPTOM_LATENESS] = waiting.typical_ns > 0
					     ? (waiting.typical_ns - waiting.own_ns) / progress
					     : NAN,
	}};
}

static void blame(struct suspect *suspect, enum cause cause, double slowdown)
{
	if (!suspect->causes || slowdown > suspect->slowdown) {
		suspect->slowdown = slowdown;
		suspect->main_cause = cause;
	}
	suspect->causes |= 1U << cause;
}

static struct suspect judge_rank(const struct member *member, const double *own,
				 const struct norm *norms, double threshold)
{
	/* Idle time that only makes up for faster kernels is waiting too. */
	double usual_ns = norms[SYMPTOM_OWN_TIME].typical;
	double host = 1 + fmin(own[SYMPTOM_IDLE] - norms[SYMPTOM_IDLE].typical,
			       own[SYMPTOM_OWN_TIME] - usual_ns) /
				  usual_ns;
	double kernels = own[SYMPTOM_KERNELS];
	double late = 1 + own[SYMPTOM_LATENESS] / usual_ns;

	struct suspect suspect = member->suspect;
	suspect.slowdown = fmax(kernels, host);
	suspect.kernel_ratio = kernels;
	suspect.gap_ratio = own[SYMPTOM_IDLE] / norms[SYMPTOM_IDLE].typical;
	suspect.wait_ratio = ratio_of(member->waiting);
	if (kernels > 1 + threshold && kernels > norms[SYMPTOM_KERNELS].limit)
		blame(&suspect,
		      member->slower_ns > member->compute.typical_ns / 2 ? CAUSE_GPU : CAUSE_KERNEL,
		      kernels);
	if (host > 1 + threshold && own[SYMPTOM_IDLE] > norms[SYMPTOM_IDLE].limit)
		blame(&suspect, CAUSE_HOST, host);
	if (!suspect.causes && late > 1 + threshold &&
	    suspect.wait_ratio < SUSPECTS_LATE_WAIT_RATIO &&
	    own[SYMPTOM_LATENESS] > norms[SYMPTOM_LATENESS].limit)
		blame(&suspect, CAUSE_LATE, late);
	return suspect;
}

static bool differ_in_model(const Kprof__Device *a, const Kprof__Device *b)
{
	return a && b && a->name && b->name && members_compare_texts(a->name, b->name) != 0;
}

static void judge_job(struct judging *judging, const struct member *ranks, size_t count,
		      const struct busy_times *times, struct suspects *suspects)
{
	for (size_t i = 0; i < count; i++) {
		judging->symptoms[i] = symptoms_of(&ranks[i], times);
		suspects->mixed_models |=
			differ_in_model(ranks[0].suspect.group->gpu, ranks[i].suspect.group->gpu);
	}
	struct norm norms[SYMPTOM_COUNT];
	for (int symptom = 0; symptom < SYMPTOM_COUNT; symptom++)
		norms[symptom] = norm_of(judging->symptoms, count, symptom, judging->values);
	for (size_t i = 0; i < count; i++)
		suspects->items[suspects->count++] =
			judge_rank(&ranks[i], judging->symptoms[i].of, norms, judging->threshold);
}

int suspects_of_ranks(const struct groups *groups, const struct busy_times *times, double threshold,
		      struct suspects *suspects)
{
	struct judging judging = {.threshold = threshold};
	int rc = start_judging(&judging, groups, false, suspects);
	const struct member *ranks = judging.members.items;
	for (size_t first = 0, end = 0; rc == 0 && first < judging.members.count; first = end) {
		while (end < judging.members.count &&
		       members_compare_texts(ranks[first].suspect.group->job,
					     ranks[end].suspect.group->job) == 0)
			end++;
		judge_job(&judging, ranks + first, end - first, times, suspects);
	}
	return finish_judging(&judging, suspects, rc);
}

static int compare_by_gpu(const void *a, const void *b)
{
	return members_compare_gpus(((const struct member *)a)->suspect.group,
				    ((const struct member *)b)->suspect.group);
}

/* A GPU's slowdown is that of its median job, so that one job's uneven work does not blame it. */
static struct suspect sum_up_gpu(const struct judging *judging, const struct member *jobs,
				 size_t count)
{
	struct suspect suspect = {
		.group = jobs->suspect.group, .gap_ratio = NAN, .wait_ratio = NAN};
	bool had_peer_in_job = false;
	for (const struct member *job = jobs; job < jobs + count; job++) {
		double ratio = ratio_of(job->compute);
		if (isnan(ratio))
			continue;
		judging->values[suspect.jobs++] = ratio;
		suspect.slow_jobs += ratio > 1 + judging->threshold &&
				     job->slower_ns > job->compute.typical_ns / 2;
		suspect.shared_kernels += job->suspect.shared_kernels;
		had_peer_in_job |= !job->alone;
	}
	suspect.slowdown = suspect.kernel_ratio = members_median(judging->values, suspect.jobs);
	/* A single job that ran nowhere else may just have larger inputs than the others. */
	if (2 * suspect.slow_jobs > suspect.jobs && (had_peer_in_job || suspect.jobs > 1))
		suspect.causes = 1U << CAUSE_GPU;
	return suspect;
}

static void judge_gpus(struct judging *judging, struct suspects *suspects)
{
	struct member *jobs = judging->members.items;
	size_t count = judging->members.count;
	qsort(jobs, count, sizeof(*jobs), compare_by_gpu);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_by_gpu(&jobs[first], &jobs[end]) == 0)
			end++;
		struct suspect suspect = sum_up_gpu(judging, jobs + first, end - first);
		judging->symptoms[suspects->count].of[SYMPTOM_KERNELS] = suspect.slowdown;
		suspects->items[suspects->count++] = suspect;
	}
	struct norm norm =
		norm_of(judging->symptoms, suspects->count, SYMPTOM_KERNELS, judging->values);
	for (size_t i = 0; i < suspects->count; i++)
		if (suspects->items[i].slowdown <= norm.limit)
			suspects->items[i].causes = 0;
}

int suspects_of_gpus(const struct groups *groups, double threshold, struct suspects *suspects)
{
	struct judging judging = {.threshold = threshold};
	int rc = start_judging(&judging, groups, true, suspects);
	if (rc == 0)
		judge_gpus(&judging, suspects);
	return finish_judging(&judging, suspects, rc);
}
