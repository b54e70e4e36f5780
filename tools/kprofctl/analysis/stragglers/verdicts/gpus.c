/*
 * A member is one GPU in one job. Its peers are found within the job as a rank's are. Jobs of one
 * GPU are peers if they make the same calls, and where their times differ, with the same shapes.
 */
#include "tools/kprofctl/analysis/stragglers/verdicts/gpus.h"

#include <errno.h>
#include <stdlib.h>

#include "tools/kprofctl/analysis/stragglers/verdicts/verdicts.h"
#include "tools/kprofctl/output/report.h"

/* Shapes are read for at most this many jobs, one question each. */
#define MAX_SHAPE_JOBS 500
/* A slow GPU's time is this many standard errors above its peers'. */
#define STANDARD_ERRORS 4

/* What is known of one member. */
struct standing {
	const struct member *member;
	/* It is the only GPU of its job. */
	bool alone;
	bool holds_parts;
	/* This is NAN if it has no peer with like work. */
	double ratio;
	bool slow;
	/* It was compared within its job, or on kernels of equal shape. */
	bool is_sure;
	bool lacked_shapes;
	uint64_t shared_kernels;
};

/* Each array but `shapes` has an item for each member. */
struct survey {
	const struct inquiry *inquiry;
	const struct kernel_sums *compared;
	struct members members;
	struct peer_sets sets;
	struct standing *standings;
	struct kernel_ratios *by_name;
	struct kernel_ratios *by_shape;
	struct workload *loads;
	size_t *chosen;
	double *values;
	/* These are the answers that the samples of shapes borrow from. */
	struct kernel_sums shapes[MAX_SHAPE_JOBS];
	size_t shape_jobs;
	struct samples shape_samples;
};

static struct job job_of(const struct survey *survey, size_t member)
{
	return job_of_group(survey->members.items[member].group);
}

/* Returns the end of the members that share the job of `first`. Those with no job share nothing. */
static size_t end_of_job(const struct survey *survey, size_t first)
{
	size_t end = first + 1;
	while (job_of(survey, first).name && end < survey->members.count &&
	       job_compare(job_of(survey, first), job_of(survey, end)) == 0)
		end++;
	return end;
}

static int find_sets(struct survey *survey)
{
	struct members *members = &survey->members;
	int rc = 0;
	for (size_t first = 0, end; rc == 0 && first < members->count; first = end) {
		end = end_of_job(survey, first);
		for (size_t i = first; i < end; i++) {
			survey->chosen[i - first] = i;
			survey->standings[i] = (struct standing){
				&members->items[i], end - first == 1,
				.holds_parts = peers_holds_a_part(&members->items[i])};
		}
		if (end - first > 1)
			rc = peers_by_calls(members, survey->chosen, end - first, true,
					    &survey->sets);
	}
	size_t alone = 0;
	for (size_t i = 0; i < members->count; i++)
		if (survey->standings[i].alone)
			survey->chosen[alone++] = i;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): gpus_judge frees the arrays. */
	return rc ?: peers_by_calls(members, survey->chosen, alone, false, &survey->sets);
}

static int read_job_shapes(struct survey *survey, struct job job)
{
	struct kernel_sums *shapes = &survey->shapes[survey->shape_jobs++];
	int status = inquiry_fetch_shapes(survey->inquiry, job, (struct time_span){0},
					  kernel_sums_of_job(&survey->inquiry->data.kernels, job),
					  shapes);
	if (status == STATUS_OK &&
	    members_take_samples(&survey->members, kernel_sums_of_job(shapes, job),
				 &survey->shape_samples) < 0)
		status = report_no_memory();
	return status;
}

/* Reads the shapes of each job that is in a set in which times differ. */
static int read_shapes(struct survey *survey)
{
	const struct members *members = &survey->members;
	bool *differs = calloc(survey->sets.count + 1, sizeof(*differs));
	if (!differs)
		return report_no_memory();
	for (size_t i = 0; i < members->count; i++)
		differs[members->items[i].peer_set] |=
			fabs(spent_ratio(survey->by_name[i].compute) - 1) >
			survey->inquiry->threshold;
	int status = STATUS_OK;
	for (size_t i = 0, last = 0; status == STATUS_OK && i < members->count; i++) {
		if (!differs[members->items[i].peer_set] || survey->shape_jobs == MAX_SHAPE_JOBS ||
		    (survey->shape_jobs &&
		     job_compare(job_of(survey, last), job_of(survey, i)) == 0))
			continue;
		last = i;
		status = read_job_shapes(survey, job_of(survey, i));
	}
	free(differs);
	return status;
}

static int compare(struct survey *survey, const struct samples *samples,
		   struct kernel_ratios *ratios)
{
	return kernel_ratios_find(&survey->members, samples, survey->inquiry->threshold, ratios);
}

static int split_stages(struct survey *survey)
{
	double threshold = survey->inquiry->threshold;
	int rc = compare(survey, &survey->shape_samples, survey->by_shape);
	for (size_t i = 0; i < survey->members.count; i++) {
		survey->loads[i] = peers_workload(&survey->by_name[i], &survey->by_shape[i],
						  survey->standings[i].holds_parts, threshold);
		/* Jobs of one GPU are no stages. */
		if (survey->standings[i].alone)
			survey->loads[i].work_ns = NAN;
	}
	rc = rc ?: peers_split_stages(&survey->members, survey->loads, threshold, &survey->sets);
	rc = rc ?: compare(survey, &survey->members.samples, survey->by_name);
	return rc ?: compare(survey, &survey->shape_samples, survey->by_shape);
}

static void settle(const struct survey *survey, size_t member)
{
	struct standing *standing = &survey->standings[member];
	const struct kernel_ratios *by_name = &survey->by_name[member];
	const struct kernel_ratios *by_shape = &survey->by_shape[member];
	bool has_shapes = by_shape->all_compute_ns > 0;
	const struct kernel_ratios *best = has_shapes ? by_shape : by_name;
	bool work_may_differ =
		standing->holds_parts && (standing->member->unlike ||
					  survey->sets.items[standing->member->peer_set].count < 3);
	standing->slow = peers_prove_slow_gpu(by_name, by_shape, work_may_differ,
					      survey->inquiry->threshold);
	/* Uneven inputs make some GPU the slowest by chance. */
	standing->slow &=
		best->compute.own_ns - best->compute.typical_ns > STANDARD_ERRORS * best->error_ns;
	standing->ratio = spent_ratio(best->compute);
	standing->lacked_shapes = standing->slow && !has_shapes;
	standing->shared_kernels = by_name->shared_kernels;
	standing->is_sure = !standing->alone || kernel_ratios_have_shapes(best) ||
			    fabs(standing->ratio - 1) <= survey->inquiry->threshold;
	if (!kernel_ratios_are_comparable(best) || (standing->member->unlike && !standing->slow))
		standing->ratio = NAN;
}

static bool is_cleared_by_steps(const struct job_window *window, size_t rank)
{
	const struct verdict *verdict = &window->verdicts[rank];
	const struct peer_set *set = &window->sets.items[window->members.items[rank].peer_set];
	struct time_span span;
	return isfinite(verdict->step_ratio) && !verdict->causes && !verdict->withheld &&
	       !pace_series_find_slowdown(&window->series, rank,
					  pace_series_noise(&window->series, set),
					  window->inquiry->threshold, &span);
}

/*
 * The kernels of a step are all long or all short together, so their many calls prove less than
 * they seem to. A GPU of the job `first` to `end` stays slow only if its rank's steps agree.
 */
static int confirm_by_steps(const struct survey *survey, size_t first, size_t end)
{
	const struct inquiry *inquiry = survey->inquiry;
	struct job_window window = {inquiry, &inquiry->data, .job = job_of(survey, first)};
	int status = job_window_list(&window) < 0 ? report_no_memory() : STATUS_OK;
	if (status == STATUS_OK && window.by_steps && window.members.count == end - first)
		status = job_window_compare(&window, NULL);
	if (status == STATUS_OK && window.times) {
		verdicts_decide(&window);
		for (size_t i = first; i < end; i++) {
			struct standing *standing = &survey->standings[i];
			ptrdiff_t rank = members_find(&window.members, standing->member->group);
			if (standing->slow && rank >= 0)
				standing->slow = !is_cleared_by_steps(&window, (size_t)rank);
		}
	}
	job_window_release(&window);
	return status;
}

static int settle_all(const struct survey *survey)
{
	bool has_all_kernels = survey->compared == &survey->inquiry->data.kernels;
	int status = STATUS_OK;
	for (size_t first = 0, end; status == STATUS_OK && first < survey->members.count;
	     first = end) {
		end = end_of_job(survey, first);
		bool any_slow = false;
		for (size_t i = first; i < end; i++) {
			settle(survey, i);
			any_slow |= survey->standings[i].slow;
		}
		if (any_slow && has_all_kernels && end - first > 1)
			status = confirm_by_steps(survey, first, end);
	}
	return status;
}

static int compare_by_gpu(const void *a, const void *b)
{
	const struct member *first = ((const struct standing *)a)->member;
	const struct member *second = ((const struct standing *)b)->member;
	return members_compare_gpus(first->group, second->group) ?: COMPARE(first, second);
}

/* A GPU's slowdown is that of its median job, so that one job's uneven work does not blame it. */
static struct suspect sum_up_gpu(const struct survey *survey, const struct standing *jobs,
				 size_t count)
{
	struct suspect suspect = {.group = jobs->member->group,
				  .gap_ratio = NAN,
				  .wait_ratio = NAN,
				  .verdict = VERDICT_NONE};
	bool is_sure = false, had_peer_in_job = false;
	for (const struct standing *job = jobs; job < jobs + count; job++) {
		if (isnan(job->ratio))
			continue;
		survey->values[suspect.jobs++] = job->ratio;
		suspect.slow_jobs += job->slow;
		suspect.shared_kernels += job->shared_kernels;
		is_sure |= job->is_sure;
		suspect.verdict.lacked_shapes |= job->lacked_shapes;
		had_peer_in_job |= !job->alone;
	}
	/* A single job that ran nowhere else may just have larger inputs than the others. */
	if (suspect.jobs == 1 && !is_sure)
		suspect.jobs = suspect.slow_jobs = suspect.shared_kernels = 0;
	suspect.slowdown = members_median(survey->values, suspect.jobs);
	suspect.kernel_ratio = suspect.verdict.kernel_ratio = suspect.slowdown;
	if (2 * suspect.slow_jobs > suspect.jobs && (had_peer_in_job || suspect.jobs > 1))
		suspect.verdict.causes = 1U << CAUSE_GPU;
	return suspect;
}

static size_t sum_up_gpus(const struct survey *survey, struct suspect *suspects)
{
	struct standing *jobs = survey->standings;
	size_t count = survey->members.count, gpus = 0;
	qsort(jobs, count, sizeof(*jobs), compare_by_gpu);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count &&
		       !members_compare_gpus(jobs[first].member->group, jobs[end].member->group))
			end++;
		suspects[gpus++] = sum_up_gpu(survey, jobs + first, end - first);
	}
	for (size_t i = 0; i < gpus; i++)
		survey->values[i] = suspects[i].slowdown;
	struct norm norm = members_norm(survey->values, gpus);
	for (size_t i = 0; i < gpus; i++)
		if (suspects[i].slowdown <= norm.limit)
			suspects[i].verdict.causes = 0;
	return gpus;
}

static int start_survey(struct survey *survey)
{
	int rc = members_list(kernel_sums_all(survey->compared), true, &survey->members);
	size_t room = survey->members.count + 1;
	survey->standings = calloc(room, sizeof(*survey->standings));
	survey->by_name = calloc(room, sizeof(*survey->by_name));
	survey->by_shape = calloc(room, sizeof(*survey->by_shape));
	survey->loads = calloc(room, sizeof(*survey->loads));
	survey->chosen = calloc(room, sizeof(*survey->chosen));
	survey->values = calloc(room, sizeof(*survey->values));
	if (rc < 0 || !survey->standings || !survey->by_name || !survey->by_shape ||
	    !survey->loads || !survey->chosen || !survey->values)
		return -ENOMEM;
	return find_sets(survey) ?: compare(survey, &survey->members.samples, survey->by_name);
}

int gpus_judge(const struct inquiry *inquiry, const struct kernel_sums *compared,
	       struct suspect *suspects, size_t *count)
{
	struct survey survey = {.inquiry = inquiry, .compared = compared};
	int status = start_survey(&survey) < 0 ? report_no_memory() : read_shapes(&survey);
	if (status == STATUS_OK && split_stages(&survey) < 0)
		status = report_no_memory();
	if (status == STATUS_OK)
		status = settle_all(&survey);
	*count = status == STATUS_OK ? sum_up_gpus(&survey, suspects) : 0;
	for (size_t i = 0; i < survey.shape_jobs; i++)
		kernel_sums_release(&survey.shapes[i]);
	free(survey.shape_samples.items);
	free(survey.standings);
	free(survey.by_name);
	free(survey.by_shape);
	free(survey.loads);
	free(survey.chosen);
	free(survey.values);
	peer_sets_release(&survey.sets);
	members_release(&survey.members);
	return status;
}
