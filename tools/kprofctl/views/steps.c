/* Asks the daemon for records of the kind `step`, and reads the sums of their metrics. */
#include "tools/kprofctl/views/steps.h"

#include <math.h>

#include "proto/model/kinds.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/sources.h"

bool steps_ignore_filter(enum filter_key key)
{
	return filter_definitions[key].scope == FILTER_SCOPE_RECORD && key != FILTER_SINCE &&
	       key != FILTER_UNTIL && key != FILTER_GPU && key != FILTER_SPAN;
}

unsigned steps_ignored_filters(void)
{
	unsigned ignored = 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (steps_ignore_filter(key))
			ignored |= FILTER_BIT(key);
	return ignored;
}

int steps_filters(const struct filter_list *filters, struct filter_list *of_steps)
{
	int status = filter_list_copy(of_steps, filters, steps_ignored_filters());
	if (status != STATUS_OK)
		return status;
	return filter_list_add(of_steps, FILTER_KIND, kind_name(KPROF__KIND__KIND_STEP), 0);
}

bool steps_are_known(const Kprof__Coverage *coverage)
{
	return coverage->has_gaps_left_out;
}

/* Release 0.1.0 refuses the request in words about --kind, which the user has not given. */
static void note_if_too_old(const struct session *session, const struct filter_list *filters)
{
	struct filter_list of_sources = {0};
	struct sources sources = {0};
	unsigned others = ~(FILTER_BIT(FILTER_JOB) | FILTER_BIT(FILTER_PID));
	if (filter_list_copy(&of_sources, filters, others) == STATUS_OK &&
	    sources_fetch(session, &of_sources, &sources) == STATUS_OK &&
	    !steps_are_known(sources.answer.coverage))
		report_note("this daemon is too old to find steps: upgrade kprofd");
	sources_release(&sources);
	filter_list_release(&of_sources);
}

/* With no `needs`, everything is fetched. */
static int fetch(const struct session *session, const struct filter_list *filters,
		 const struct grouping *grouping, bool exact, const struct groups_needs *needs,
		 struct groups *groups)
{
	struct filter_list of_steps = {0};
	*groups = (struct groups){0};
	int status = steps_filters(filters, &of_steps);
	if (status == STATUS_OK)
		status = needs ? groups_fetch_some(session, &of_steps, grouping, *needs, groups)
			       : groups_fetch(session, &of_steps, grouping, exact, groups);
	if (status == STATUS_USAGE && !session->fleet)
		note_if_too_old(session, filters);
	filter_list_release(&of_steps);
	return status;
}

int steps_fetch(const struct session *session, const struct filter_list *filters,
		const struct grouping *grouping, bool exact, struct groups *groups)
{
	return fetch(session, filters, grouping, exact, NULL, groups);
}

static const char *const metric_names[] = {STEP_METRICS(STEP_METRIC_NAME)};

int steps_fetch_sums(const struct session *session, const struct filter_list *filters,
		     const struct grouping *grouping, size_t metric_count, unsigned unused,
		     struct groups *groups)
{
	struct groups_needs needs = {GROUPS_NO_PERCENTILES | GROUPS_ONLY_DURATIONS | unused,
				     metric_count, .metrics = metric_names};
	return fetch(session, filters, grouping, false, &needs, groups);
}

int steps_visit_parts(const struct session *session, const struct filter_list *filters,
		      const struct grouping *grouping, group_visitor *visit, void *context)
{
	struct groups_needs needs = {GROUPS_ONLY_SUMS, STEP_PART_COUNT, metric_names, visit,
				     context};
	struct groups visited;
	int status = fetch(session, filters, grouping, false, &needs, &visited);
	groups_release(&visited);
	return status;
}

int steps_merge(const struct groups *groups, struct stats *all)
{
	*all = (struct stats){0};
	for (size_t i = 0; i < groups->count; i++)
		if (stats_merge(all, &groups->items[i].stats) < 0)
			return report_no_memory();
	return STATUS_OK;
}

/* Returns the step metric of that name, or STEP_METRIC_COUNT. Most lists have them in sequence. */
static size_t find_metric(const char *name, size_t likely)
{
	if (likely < STEP_METRIC_COUNT &&
	    (name == metric_names[likely] || strcmp(name, metric_names[likely]) == 0))
		return likely;
	size_t metric = 0;
	while (metric < STEP_METRIC_COUNT && strcmp(name, metric_names[metric]) != 0)
		metric++;
	return metric;
}

/* `place` is that of the metric in its list. */
static void set_part(struct mean_step *mean, size_t place, const char *name, double sum)
{
	size_t metric = find_metric(name, place);
	if (metric < STEP_METRIC_COUNT)
		mean->parts[metric] = (uint64_t)round(fmin(fmax(sum, 0), (double)INT64_MAX) /
						      (double)mean->count);
}

static struct mean_step with_parts_that_add_up(struct mean_step mean)
{
	/* The largest part takes the error of rounding. */
	enum step_metric largest = STEP_COMPUTE;
	uint64_t sum_ns = 0;
	for (int metric = STEP_COMPUTE; metric <= STEP_IDLE; metric++) {
		sum_ns += mean.parts[metric];
		if (mean.parts[metric] > mean.parts[largest])
			largest = metric;
	}
	uint64_t others_ns = sum_ns - mean.parts[largest];
	if (others_ns <= mean.duration_ns)
		mean.parts[largest] = mean.duration_ns - others_ns;
	return mean;
}

struct mean_step steps_mean(const struct stats *steps)
{
	if (steps->count == 0)
		return (struct mean_step){0};
	struct mean_step mean = {steps->count, .duration_ns = stats_average_ns(steps)};
	for (size_t i = 0; i < steps->metric_count; i++)
		set_part(&mean, i, steps->metrics[i].name, steps->metrics[i].sum);
	return with_parts_that_add_up(mean);
}

struct mean_step steps_mean_of_message(const Kprof__Statistics *steps)
{
	if (steps->count == 0)
		return (struct mean_step){0};
	struct stats sums = {.count = steps->count, .total_ns = steps->total_ns};
	struct mean_step mean = {steps->count, .duration_ns = stats_average_ns(&sums)};
	for (size_t i = 0; i < steps->n_metrics; i++)
		set_part(&mean, i, steps->metrics[i]->name, steps->metrics[i]->sum);
	return with_parts_that_add_up(mean);
}

void steps_append_parts(struct buffer *out, const struct mean_step *step)
{
	static const char *const part_names[] = {[STEP_COMPUTE] = "compute",
						 [STEP_EXPOSED_COMMUNICATION] = "communication",
						 [STEP_EXPOSED_COPY] = "copies",
						 [STEP_IDLE] = "idle"};
	const char *separator = "";
	for (size_t part = 0; step->duration_ns && part < ARRAY_LENGTH(part_names); part++) {
		double percent = 100 * (double)step->parts[part] / (double)step->duration_ns;
		if (percent < 0.5)
			continue;
		text_append_format(out, "%s%.0f%% %s", separator, percent, part_names[part]);
		separator = ", ";
	}
}
