/* Has each job judged, or all GPUs, and notes the jobs that are seen only in part. */
#include "tools/kprofctl/analysis/stragglers/stragglers.h"

#include <stdlib.h>
#include <string.h>

#include "tools/kprofctl/analysis/stragglers/measures/job_window.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/gpus.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/jobs.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/patterns.h"
#include "tools/kprofctl/output/report.h"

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
static void note_job(struct stragglers *found, const struct suspect *ranks, size_t count)
{
	struct job job = job_of_group(ranks->group);
	uint64_t highest = ranks[count - 1].group->rank, size = 0;
	for (size_t i = 0; i < count; i++)
		found->mixed_models |= differ_in_model(ranks->group->gpu, ranks[i].group->gpu);
	const struct sources *sources = &found->inquiry.sources;
	for (size_t i = 0; i < sources->count; i++) {
		const Kprof__Source *source = sources->items[i]->source;
		if (job_compare(inquiry_job_of(&found->inquiry, source), job) == 0 &&
		    job_world_size(source) > size)
			size = job_world_size(source);
	}
	struct partial_job partial = {job, count, size > highest ? size : highest + 1,
				      size > highest};
	if (partial.ranks > count)
		found->partial_jobs[found->partial_job_count++] = partial;
}

static int judge_jobs(struct stragglers *found)
{
	const struct kernel_sums *kernels = found->kernels;
	struct patterns patterns = {0};
	int status = STATUS_OK;
	for (size_t first = 0; status == STATUS_OK && first < kernels->count;) {
		struct job job = job_of_group(kernels->items[first].keys.whose);
		struct suspect *ranks = &found->suspects[found->suspect_count];
		size_t count;
		status = jobs_judge(&found->inquiry, kernels, job, ranks, &count, &patterns);
		if (status == STATUS_OK && count) {
			found->suspect_count += count;
			note_job(found, ranks, count);
		}
		first += kernel_sums_of_job(kernels, job).count;
	}
	patterns_sort(&patterns);
	found->patterns = patterns.items;
	found->pattern_count = patterns.count;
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
	int status = inquiry_open(session, filters, options.threshold, &found->inquiry);
	found->kernels = &found->inquiry.data.kernels;
	if (status == STATUS_OK && found->inquiry.filters.count < filters->count) {
		found->kernels = &found->chosen_kernels;
		status = kernels_fetch_by_job(&found->inquiry, filters, &found->chosen_kernels);
	}
	if (status != STATUS_OK)
		return status;
	const struct kernel_sums *kernels = found->kernels;
	for (size_t i = 0; i < kernels->count; i++) {
		const struct kernel_sum *sum = &kernels->items[i];
		class_times_add(&found->class_times, sum->keys.work->kernel, sum->total_ns);
		if (!members_include(sum->keys.whose, options.by_gpu))
			found->unplaced_records += sum->count;
	}
	found->suspects = calloc(kernels->count + 1, sizeof(*found->suspects));
	found->partial_jobs = calloc(kernels->count + 1, sizeof(*found->partial_jobs));
	if (!found->suspects || !found->partial_jobs)
		return report_no_memory();
	status = options.by_gpu ? gpus_judge(&found->inquiry, kernels, found->suspects,
					     &found->suspect_count)
				: judge_jobs(found);
	qsort(found->suspects, found->suspect_count, sizeof(*found->suspects), compare_suspects);
	return status;
}

void stragglers_release(struct stragglers *found)
{
	patterns_release(&(struct patterns){found->patterns, found->pattern_count, 0});
	free(found->suspects);
	free(found->partial_jobs);
	kernel_sums_release(&found->chosen_kernels);
	inquiry_release(&found->inquiry);
	*found = (struct stragglers){0};
}
