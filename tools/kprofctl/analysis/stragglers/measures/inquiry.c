/* Asks for kernels, steps, busy time and sources, and for a sample of a job's shapes. */
#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "tools/kprofctl/output/report.h"

/* Shapes are read from up to this many records, or else from this much time. */
#define SHAPE_RECORDS 2000000
#define SHAPE_SAMPLE_NS MINUTE_NS

#define SOME_KERNELS                                                                      \
	(FILTER_BIT(FILTER_KERNEL) | FILTER_BIT(FILTER_KIND) | FILTER_BIT(FILTER_CLASS) | \
	 FILTER_BIT(FILTER_RANGE))

static int compare_jobs(const void *a, const void *b)
{
	return members_compare_jobs(((const struct group *)a)->message,
				    ((const struct group *)b)->message);
}

static int sort_by_job(struct groups *groups, int status)
{
	bool is_sorted = true;
	for (size_t i = 1; status == STATUS_OK && is_sorted && i < groups->count; i++)
		is_sorted = compare_jobs(&groups->items[i - 1], &groups->items[i]) <= 0;
	if (!is_sorted)
		qsort(groups->items, groups->count, sizeof(*groups->items), compare_jobs);
	return status;
}

/* Returns the index of the first group whose job compares with this one as `least` or more. */
static size_t groups_bound(const struct groups *groups, struct job job, int least)
{
	size_t low = 0;
	for (size_t high = groups->count; low < high;) {
		size_t middle = (low + high) / 2;
		if (job_compare(job_of_group(groups->items[middle].message), job) < least)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct group_slice groups_of_job(const struct groups *groups, struct job job)
{
	size_t first = groups_bound(groups, job, 0);
	size_t end = groups_bound(groups, job, 1);
	return (struct group_slice){end > first ? &groups->items[first] : NULL, end - first};
}

/* Release 0.1.0 lists no gaps. It knows no steps and no namespaces either. */
static bool asks_first_release(const struct inquiry *inquiry)
{
	const Kprof__Coverage *coverage = inquiry->times.answer.coverage;
	return coverage && !coverage->has_gaps_left_out;
}

int kernels_fetch_by_job(const struct inquiry *inquiry, const struct filter_list *filters,
			 struct groups *kernels)
{
	struct groups_needs needs = {0};
	if (!asks_first_release(inquiry))
		needs.unused = GROUPS_NO_PERCENTILES | GROUPS_ONLY_DURATIONS | GROUPS_NO_EXTREMES;
	return sort_by_job(kernels, groups_fetch_some(inquiry->session, filters, &members_grouping,
						      needs, kernels));
}

/* The kernels' coverage serves for them too, but for what a node sends in any case. */
static int fetch_steps(const struct inquiry *inquiry, const struct filter_list *filters,
		       struct groups *steps)
{
	static const struct grouping by_rank = {{GROUP_JOB, GROUP_RANK}, 2};
	if (asks_first_release(inquiry))
		return STATUS_OK;
	return sort_by_job(steps, steps_fetch_sums(inquiry->session, filters, &by_rank,
						   STEP_PART_COUNT, GROUPS_NO_COVERAGE, steps));
}

int window_data_fetch(const struct inquiry *inquiry, const struct filter_list *filters,
		      struct window_data *data)
{
	*data = (struct window_data){0};
	struct session session = session_ahead(inquiry->session);
	fetch_steps(&(struct inquiry){.session = &session}, filters, &data->steps);
	int status = kernels_fetch_by_job(inquiry, filters, &data->kernels);
	return status == STATUS_OK ? fetch_steps(inquiry, filters, &data->steps) : status;
}

void window_data_release(struct window_data *data)
{
	groups_release(&data->kernels);
	groups_release(&data->steps);
}

static int fetch_sources(struct inquiry *inquiry)
{
	struct filter_list of_sources = {0};
	int status = filter_list_copy_sources(&of_sources, &inquiry->filters);
	if (status == STATUS_OK)
		status = sources_fetch_recent(inquiry->session, &of_sources, &inquiry->sources);
	filter_list_release(&of_sources);
	return status;
}

int inquiry_open(const struct session *session, const struct filter_list *filters, double threshold,
		 struct inquiry *inquiry)
{
	*inquiry = (struct inquiry){.session = session, .threshold = threshold};
	int status = filter_list_copy(&inquiry->filters, filters, SOME_KERNELS);
	if (status == STATUS_OK)
		status = busy_times_fetch(session, &inquiry->filters, false, &inquiry->times);
	if (status == STATUS_OK)
		status = window_data_fetch(inquiry, &inquiry->filters, &inquiry->data);
	/* A rank may have ended long before the window, but matters only if its job is in it. */
	if (status == STATUS_OK && (inquiry->times.count || inquiry->data.kernels.count))
		status = fetch_sources(inquiry);
	return status;
}

int inquiry_open_ahead(const struct session *session, const struct filter_list *filters,
		       struct inquiry *inquiry)
{
	struct session ahead = session_ahead(session);
	*inquiry = (struct inquiry){.session = &ahead};
	int status = filter_list_copy(&inquiry->filters, filters, SOME_KERNELS);
	if (status == STATUS_OK) {
		kernels_fetch_by_job(inquiry, &inquiry->filters, &inquiry->data.kernels);
		fetch_steps(inquiry, &inquiry->filters, &inquiry->data.steps);
		busy_times_fetch(&ahead, &inquiry->filters, false, &inquiry->times);
		status = busy_times_fetch(session, &inquiry->filters, false, &inquiry->times);
	}
	inquiry->session = session;
	if (status == STATUS_OK && inquiry->times.count)
		status = fetch_sources(inquiry);
	return status == STATUS_OK ? fetch_steps(inquiry, &inquiry->filters, &inquiry->data.steps)
				   : status;
}

void inquiry_release(struct inquiry *inquiry)
{
	filter_list_release(&inquiry->filters);
	window_data_release(&inquiry->data);
	busy_times_release(&inquiry->times);
	sources_release(&inquiry->sources);
}

struct job inquiry_job_of(const struct inquiry *inquiry, const Kprof__Source *source)
{
	return asks_first_release(inquiry) ? (struct job){.name = source->job}
					   : job_of_source(source);
}

uint64_t inquiry_job_end_ns(const struct inquiry *inquiry, struct job job)
{
	uint64_t wall_ns = 0, work_ns = 0;
	for (size_t i = 0; i < inquiry->times.count; i++)
		if (job_compare(job_of_source(inquiry->times.items[i]->source), job) == 0)
			wall_ns = MAX(wall_ns, inquiry->times.items[i]->to_ns);
	for (size_t i = 0; i < inquiry->sources.count; i++)
		if (job_compare(inquiry_job_of(inquiry, inquiry->sources.items[i]->source), job) ==
		    0)
			work_ns = MAX(work_ns, inquiry->sources.items[i]->last_ns);
	return MIN(wall_ns, work_ns);
}

int inquiry_fetch_shapes(const struct inquiry *inquiry, struct job job, struct time_span span,
			 struct group_slice kernels, struct groups *shapes)
{
	*shapes = (struct groups){0};
	if (inquiry->session->fleet || asks_first_release(inquiry))
		return STATUS_OK;
	uint64_t records = 0;
	for (size_t i = 0; i < kernels.count; i++)
		records = stats_sum(records, kernels.items[i].stats.count);
	uint64_t end_ns = span.until_ns ?: inquiry_job_end_ns(inquiry, job);
	if (records > SHAPE_RECORDS && end_ns > span.since_ns + SHAPE_SAMPLE_NS)
		span.since_ns = end_ns - SHAPE_SAMPLE_NS;
	struct grouping grouping = members_grouping;
	grouping.keys[grouping.count++] = GROUP_SHAPE;
	struct filter_list filters = {0};
	int status = select_job_span(&inquiry->filters, job, span, &filters);
	if (status == STATUS_OK)
		status = groups_fetch(inquiry->session, &filters, &grouping, false, shapes);
	filter_list_release(&filters);
	return status;
}
