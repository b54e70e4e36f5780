/*
 * Has each job judged, or all GPUs, and notes the jobs that are seen only in part. A node's year
 * has a million sums of a rank and a kernel, so there many jobs are judged in batches. Each is an
 * inquiry of its own, of which only the results and the texts that they refer to are kept.
 */
#include "tools/kprofctl/analysis/stragglers/stragglers.h"

#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "tools/kprofctl/analysis/stragglers/measures/job_batches.h"
#include "tools/kprofctl/analysis/stragglers/measures/job_window.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/gpus.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/jobs.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/patterns.h"
#include "tools/kprofctl/output/report.h"

struct search {
	const struct session *session;
	struct stragglers *found;
	struct patterns patterns;
};

static double sort_key(const struct suspect *suspect)
{
	return isfinite(suspect->slowdown) ? suspect->slowdown : -1;
}

static int compare_suspects(const void *left, const void *right)
{
	const struct suspect *a = left;
	const struct suspect *b = right;
	int order = COMPARE(!a->verdict.causes, !b->verdict.causes);
	order = order ?: COMPARE(sort_key(b), sort_key(a));
	order = order ?: members_compare_texts(a->group->job, b->group->job);
	order = order ?: members_compare_jobs(a->group, b->group);
	order = order ?: COMPARE(a->group->rank, b->group->rank);
	return order ?: members_compare_gpus(a->group, b->group);
}

static bool differ_in_model(const Kprof__Device *a, const Kprof__Device *b)
{
	return a && b && a->name && b->name && strcmp(a->name, b->name) != 0;
}

/* `ranks` are those of one job, in the sequence of their numbers. */
static int note_job(struct stragglers *found, const struct inquiry *inquiry,
		    const struct suspect *ranks, size_t count)
{
	struct job job = job_of_group(ranks->group);
	uint64_t highest = ranks[count - 1].group->rank, size = 0;
	for (size_t i = 0; i < count; i++)
		found->mixed_models |= differ_in_model(ranks->group->gpu, ranks[i].group->gpu);
	const struct sources *sources = &inquiry->sources;
	for (size_t i = 0; i < sources->count; i++) {
		const Kprof__Source *source = sources->items[i]->source;
		if (job_compare(inquiry_job_of(inquiry, source), job) == 0 &&
		    job_world_size(source) > size)
			size = job_world_size(source);
	}
	struct partial_job partial = {job, count, size > highest ? size : highest + 1,
				      size > highest};
	if (partial.ranks <= count)
		return STATUS_OK;
	if (ARRAY_RESERVE(found->partial_jobs, found->partial_job_capacity,
			  found->partial_job_count + 1) < 0)
		return report_no_memory();
	found->partial_jobs[found->partial_job_count++] = partial;
	return STATUS_OK;
}

static int compare_partial_jobs(const void *a, const void *b)
{
	return job_compare(((const struct partial_job *)a)->job,
			   ((const struct partial_job *)b)->job);
}

/* Adds the kernels to the totals, and makes room for the suspects that they may give. */
static int count_kernels(struct stragglers *found, struct kernel_slice kernels)
{
	found->has_kernels |= kernels.count > 0;
	for (size_t i = 0; i < kernels.count; i++) {
		const struct kernel_sum *sum = &kernels.items[i];
		class_times_add(&found->class_times, sum->keys.work->kernel, sum->total_ns);
		if (!members_include(sum->keys.whose, found->options.by_gpu))
			found->unplaced_records += sum->count;
	}
	if (ARRAY_RESERVE(found->suspects, found->suspect_capacity,
			  found->suspect_count + kernels.count + 1) < 0)
		return report_no_memory();
	return STATUS_OK;
}

static int judge_job(struct search *search, const struct inquiry *inquiry,
		     const struct kernel_sums *kernels, struct job job)
{
	struct stragglers *found = search->found;
	int status = count_kernels(found, kernel_sums_of_job(kernels, job));
	if (status != STATUS_OK)
		return status;
	struct suspect *ranks = &found->suspects[found->suspect_count];
	size_t count;
	status = jobs_judge(inquiry, kernels, job, ranks, &count, &search->patterns);
	if (status != STATUS_OK || count == 0)
		return status;
	found->suspect_count += count;
	return note_job(found, inquiry, ranks, count);
}

static int judge_kernels(struct search *search, const struct inquiry *inquiry,
			 const struct kernel_sums *kernels, bool only_without_job)
{
	struct stragglers *found = search->found;
	if (found->options.by_gpu)
		return count_kernels(found, kernel_sums_all(kernels))
			       ?: gpus_judge(inquiry, kernels, found->suspects,
					     &found->suspect_count);
	int status = STATUS_OK;
	for (size_t first = 0; status == STATUS_OK && first < kernels->count;) {
		struct job job = job_of_group(kernels->items[first].keys.whose);
		if (!only_without_job || !job.name || !*job.name)
			status = judge_job(search, inquiry, kernels, job);
		first += kernel_sums_of_job(kernels, job).count;
	}
	return status;
}

/* Moves an answer into the results, which may then borrow from it. */
static int keep_answer(struct stragglers *found, struct answer *answer)
{
	if (ARRAY_RESERVE(found->answers, found->answer_capacity, found->answer_count + 1) < 0)
		return report_no_memory();
	found->answers[found->answer_count++] = *answer;
	*answer = (struct answer){0};
	return STATUS_OK;
}

/* The inquiry was opened with these filters, which may select only some of its kernels. */
static int judge_inquiry(struct search *search, struct inquiry *inquiry,
			 const struct filter_list *filters, bool only_without_job)
{
	struct kernel_sums chosen = {0}, *kernels = &inquiry->data.kernels;
	int status = inquiry_complete(inquiry);
	if (status == STATUS_OK && inquiry->filters.count < filters->count) {
		kernels = &chosen;
		status = kernels_fetch_by_job(inquiry, filters, &chosen);
	}
	if (status == STATUS_OK)
		status = judge_kernels(search, inquiry, kernels, only_without_job);
	search->found->coverage = kernels->answer.coverage;
	if (status == STATUS_OK)
		status = keep_answer(search->found, &kernels->answer);
	kernel_sums_release(&chosen);
	return status;
}

static int judge_batches(struct search *search, const struct job_batches *batches,
			 const struct filter_list *filters)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < batches->count; i++) {
		const struct job_batch *batch = &batches->items[i];
		struct inquiry inquiry;
		status = inquiry_open(search->session, &batch->filters,
				      search->found->options.threshold, &inquiry);
		if (status == STATUS_OK)
			status = judge_inquiry(search, &inquiry, &batch->filters,
					       batch->is_of_no_job);
		inquiry_release(&inquiry);
	}
	struct groups all = {0};
	if (status == STATUS_OK)
		status = groups_fetch(search->session, filters, &(struct grouping){0}, false, &all);
	search->found->coverage = all.answer.coverage;
	if (status == STATUS_OK)
		status = keep_answer(search->found, &all.answer);
	groups_release(&all);
	return status;
}

/* GPUs are compared across jobs, and the fleet may have begun on all kernels already. */
static int plan_batches(const struct search *search, struct inquiry *inquiry,
			const struct filter_list *filters, struct job_batches *batches)
{
	if (inquiry->times.count <= (size_t)2 * JOB_BATCH_GPUS || search->found->options.by_gpu ||
	    search->session->fleet || inquiry_asks_first_release(inquiry))
		return STATUS_OK;
	int status = inquiry_fetch_sources(search->session, inquiry)
			     ?: job_batches_plan(&inquiry->sources, filters, batches);
	sources_release(&inquiry->sources);
	return status;
}

int stragglers_ask_ahead(const struct session *session, const struct filter_list *filters)
{
	if (!session->early)
		return STATUS_OK;
	struct inquiry inquiry;
	int status = inquiry_open_ahead(session, filters, &inquiry);
	if (status == STATUS_OK && inquiry.filters.count == filters->count)
		job_window_ask_ahead(&inquiry);
	inquiry_release(&inquiry);
	return status;
}

int stragglers_find(const struct session *session, const struct filter_list *filters,
		    struct straggler_options options, struct stragglers *found)
{
	*found = (struct stragglers){.options = options};
	struct search search = {session, .found = found};
	struct inquiry inquiry;
	struct job_batches batches = {0};
	int status = inquiry_open(session, filters, options.threshold, &inquiry)
			     ?: plan_batches(&search, &inquiry, filters, &batches);
	if (status == STATUS_OK)
		status = batches.count > 1 ? judge_batches(&search, &batches, filters)
					   : judge_inquiry(&search, &inquiry, filters, false);
	found->busy_coverage = inquiry.times.answer.coverage;
	if (status == STATUS_OK)
		status = keep_answer(found, &inquiry.times.answer);
	job_batches_release(&batches);
	inquiry_release(&inquiry);

	found->patterns = search.patterns.items;
	found->pattern_count = search.patterns.count;
	if (status != STATUS_OK)
		return status;
	patterns_sort(&search.patterns);
	if (found->suspect_count)
		qsort(found->suspects, found->suspect_count, sizeof(*found->suspects),
		      compare_suspects);
	if (found->partial_job_count)
		qsort(found->partial_jobs, found->partial_job_count, sizeof(*found->partial_jobs),
		      compare_partial_jobs);
	return STATUS_OK;
}

void stragglers_release(struct stragglers *found)
{
	patterns_release(&(struct patterns){found->patterns, found->pattern_count, 0});
	free(found->suspects);
	free(found->partial_jobs);
	for (size_t i = 0; i < found->answer_count; i++)
		answer_release(&found->answers[i]);
	free(found->answers);
	*found = (struct stragglers){0};
}
