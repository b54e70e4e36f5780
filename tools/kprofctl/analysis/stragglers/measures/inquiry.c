/* Asks for kernels, steps, busy time and sources, and for a sample of a job's shapes. */
#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "tools/kprofctl/client/early_requests.h"
#include "tools/kprofctl/output/coverage.h"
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

static const Kprof__Group *whose_group(const void *items, size_t index)
{
	return ((const struct group *)items)[index].message;
}

struct group_slice groups_of_job(const struct groups *groups, struct job job)
{
	struct index_range range = members_find_job(groups->items, groups->count, whose_group, job);
	return (struct group_slice){range.count ? &groups->items[range.first] : NULL, range.count};
}

/* Release 0.1.0 lists no gaps. */
bool inquiry_asks_first_release(const struct inquiry *inquiry)
{
	const Kprof__Coverage *coverage = inquiry->times.answer.coverage;
	return coverage && !coverage->has_gaps_left_out;
}

int kernels_fetch_by_job(const struct inquiry *inquiry, const struct filter_list *filters,
			 struct kernel_sums *kernels)
{
	enum kernel_sums_mode mode = inquiry_asks_first_release(inquiry)
					     ? KERNEL_SUMS_OF_FIRST_RELEASE
					     : KERNEL_SUMS_BY_NAME;
	return kernel_sums_fetch(inquiry->session, filters, mode, kernels);
}

/* The kernels' coverage serves for them too, but for what a node sends in any case. */
static int fetch_steps(const struct inquiry *inquiry, const struct filter_list *filters,
		       struct groups *steps)
{
	static const struct grouping by_rank = {{GROUP_JOB, GROUP_RANK}, 2};
	if (inquiry_asks_first_release(inquiry))
		return STATUS_OK;
	int status = steps_fetch_sums(inquiry->session, filters, &by_rank, STEP_PART_COUNT,
				      GROUPS_NO_COVERAGE, steps);
	if (status == STATUS_OK && steps->count)
		qsort(steps->items, steps->count, sizeof(*steps->items), compare_jobs);
	return status;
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
	kernel_sums_release(&data->kernels);
	groups_release(&data->steps);
}

int inquiry_fetch_sources(const struct session *session, struct inquiry *inquiry)
{
	sources_release(&inquiry->sources);
	struct filter_list of_sources = {0};
	int status = filter_list_copy_sources(&of_sources, &inquiry->filters);
	if (status == STATUS_OK)
		status = sources_fetch_recent(session, &of_sources, &inquiry->sources);
	filter_list_release(&of_sources);
	return status;
}

/* The sources may have been asked for ahead, and must account for all that the kernels lack. */
static int fetch_sources_of_kernels(struct inquiry *inquiry)
{
	int status = inquiry_fetch_sources(inquiry->session, inquiry);
	const Kprof__Coverage *coverage = inquiry->data.kernels.answer.coverage;
	if (status != STATUS_OK || !inquiry->session->early ||
	    (!coverage_has_losses(coverage) && coverage->sources <= inquiry->sources.count))
		return status;
	struct session anew = *inquiry->session;
	anew.early = NULL;
	early_requests_await_all(inquiry->session->early);
	return inquiry_fetch_sources(&anew, inquiry);
}

int inquiry_open(const struct session *session, const struct filter_list *filters, double threshold,
		 struct inquiry *inquiry)
{
	*inquiry = (struct inquiry){.session = session, .threshold = threshold};
	int status = filter_list_copy(&inquiry->filters, filters, SOME_KERNELS);
	if (status == STATUS_OK)
		status = busy_times_fetch(session, &inquiry->filters, false, &inquiry->times);
	return status;
}

int inquiry_complete(struct inquiry *inquiry)
{
	int status = window_data_fetch(inquiry, &inquiry->filters, &inquiry->data);
	/* A rank may have ended long before the window, but matters only if its job is in it. */
	if (status == STATUS_OK && (inquiry->times.count || inquiry->data.kernels.count))
		status = fetch_sources_of_kernels(inquiry);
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
	if (status == STATUS_OK && inquiry->times.count) {
		inquiry_fetch_sources(&ahead, inquiry);
		status = inquiry_fetch_sources(session, inquiry);
	}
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
	return inquiry_asks_first_release(inquiry) ? (struct job){.name = source->job}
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
			 struct kernel_slice kernels, struct kernel_sums *shapes)
{
	*shapes = (struct kernel_sums){0};
	if (inquiry->session->fleet || inquiry_asks_first_release(inquiry))
		return STATUS_OK;
	uint64_t records = 0;
	for (size_t i = 0; i < kernels.count; i++)
		records = stats_sum(records, kernels.items[i].count);
	uint64_t end_ns = span.until_ns ?: inquiry_job_end_ns(inquiry, job);
	if (records > SHAPE_RECORDS && end_ns > span.since_ns + SHAPE_SAMPLE_NS)
		span.since_ns = end_ns - SHAPE_SAMPLE_NS;
	struct filter_list filters = {0};
	int status = select_job_span(&inquiry->filters, job, span, &filters);
	if (status == STATUS_OK)
		status =
			kernel_sums_fetch(inquiry->session, &filters, KERNEL_SUMS_BY_SHAPE, shapes);
	filter_list_release(&filters);
	return status;
}
