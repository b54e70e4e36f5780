/* Runs a query for grouped statistics, from its flags to the table, charts and totals. */
#include "tools/kprofctl/views/question.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/kprofctl/client/unknown_class.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/charts.h"
#include "tools/kprofctl/views/no_match.h"

#define TERMINAL_ROWS 30
#define TERMINAL_HISTOGRAMS 3

struct question question_of(const struct filter_list *filters, struct grouping grouping)
{
	grouping_complete(&grouping);
	struct question question = {
		.grouping = grouping,
		.of_ranges = filter_list_selects_only(filters, KPROF__KIND__KIND_RANGE),
		.of_others = filter_list_value(filters, FILTER_KIND) &&
			     !filter_list_selects_only(filters, KPROF__KIND__KIND_KERNEL),
		.limit = UINT64_MAX,
	};
	if (grouping_has(&grouping, GROUP_MINUTE))
		question.sort.field = FIELD_MINUTE;
	else if (grouping_has(&grouping, GROUP_HOUR))
		question.sort.field = FIELD_HOUR;
	else
		question.sort.field = question.of_ranges ? FIELD_SELF : FIELD_TOTAL;
	return question;
}

static void choose_fields(const struct question *question, struct view *view)
{
	group_rows_view(view, &question->grouping, question->of_ranges);
	if (question->of_others)
		view_set_heading(view, FIELD_SHORT_NAME, "NAME");
	/* What the rows are sorted by must not be the column that has no room. */
	for (size_t i = 0; i < view->count && !question->sort.metric.name; i++) {
		struct output_column *column = &view->columns[i];
		if (view->fields[i] != question->sort.field)
			continue;
		column->dispensable = 0;
		if (!column->heading)
			column->heading = field_columns[view->fields[i]].heading;
	}
	if (question->histogram)
		view_add(view, &(struct view_field){FIELD_HISTOGRAM, 0, NOT_SHOWN}, 1);
}

static int write_rows(const struct question *question, const struct groups *groups,
		      struct metric_columns *metrics, struct view *view)
{
	struct bin bins[HISTOGRAM_BUCKETS];
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < groups->count && i < question->limit; i++) {
		const struct stats *stats = &groups->items[i].stats;
		struct row row;
		group_rows_fill(groups, &groups->items[i], question->of_ranges, &row);
		row.extra = metric_columns_fill(metrics, stats);
		if (question->histogram)
			row.cells[FIELD_HISTOGRAM] = cell_list(bins, charts_bins(stats, bins));
		status = view_row(view, &row);
	}
	return status;
}

static void remark_on_totals(const struct question *question, const struct groups *groups,
			     struct output *output)
{
	const struct grouping *grouping = &groups->grouping;
	bool per_name = grouping->count == 1 && grouping->keys[0] == GROUP_KERNEL;
	const char *noun = "kernel";
	if (!per_name)
		noun = "group";
	else if (question->of_ranges)
		noun = "range";
	else if (question->of_others)
		noun = "name";
	output_remark(output, "Total: %s%s in %s%s %s.",
		      units_duration(question->of_ranges ? groups->self_ns : groups->total_ns).text,
		      question->of_ranges ? " of self time" : "",
		      units_counted(groups->records, "call").text, per_name ? " of" : ", in",
		      units_counted(groups->count, noun).text);
	if (question->brief)
		return;

	size_t without_self_time = 0;
	for (size_t i = 0; question->of_ranges && i < groups->count; i++)
		without_self_time += groups->items[i].stats.self_count == 0;
	if (without_self_time)
		output_remark(output, "The percentages leave out %s whose self time is not known.",
			      units_counted(without_self_time, "row").text);
	output_remark_on_rest(output, groups->count);
}

static int finish(const struct question *question, const struct groups *groups,
		  struct output *output)
{
	if (question->brief)
		return output_finish_tersely(output, groups->answer.coverage);
	if (!question->kernels)
		return output_finish(output, groups->answer.coverage);
	Kprof__Coverage coverage = *groups->answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	unknown_class_warn(&caveats, question->kernels, "counts as other");
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

static int write_answer(const struct question *question, const struct groups *groups,
			struct metric_columns *metrics, struct view *view)
{
	struct output *output = &view->output;
	int status = write_rows(question, groups, metrics, view);
	if (status != STATUS_OK)
		return status;
	if (output->format == FORMAT_TABLE && question->histogram)
		charts_draw_histograms(output, groups);
	if (output->format == FORMAT_TABLE && !question->brief)
		charts_draw_sparklines(output, groups);
	remark_on_totals(question, groups, output);
	metric_columns_remark(metrics, groups, output);
	return finish(question, groups, output);
}

static int check_sorted_metric(const struct question *question, const struct groups *groups)
{
	struct metric_column_name metric = question->sort.metric;
	for (size_t i = 0; metric.name && i < groups->count; i++)
		if (metric_columns_cell(&groups->items[i].stats, metric).known)
			return STATUS_OK;
	if (metric.name && groups->count > 0)
		return report_usage("--sort: no row has a metric '%s'", metric.name);
	return STATUS_OK;
}

int question_show(const struct question *question, struct groups *groups, enum format format,
		  FILE *stream, size_t width)
{
	if (question->of_ranges && grouping_has(&groups->grouping, GROUP_KERNEL))
		groups_sum_categories(groups);
	int status = check_sorted_metric(question, groups);
	if (status == STATUS_OK)
		status = group_rows_sort(groups, question->of_ranges, question->sort);
	if (status != STATUS_OK)
		return status;

	struct view view = {0};
	struct metric_columns metrics = {0};
	choose_fields(question, &view);
	status = metric_columns_add(&metrics, groups, &view);
	view_start_sized(&view, format, stream, width);
	if (status == STATUS_OK)
		status = write_answer(question, groups, &metrics, &view);
	output_release(&view.output);
	metric_columns_release(&metrics);
	return status;
}

static int plan(const struct invocation *invocation, const struct filter_list *filters,
		struct grouping grouping, struct question *question)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < invocation->use_count; i++)
		if (invocation->uses[i].flag == QUESTION_BY)
			status = grouping_parse(&grouping, invocation->uses[i].value);
	*question = question_of(filters, grouping);

	const char *sort = invocation_flag(invocation, QUESTION_SORT);
	if (status == STATUS_OK && sort) {
		struct view view = {0};
		group_rows_view(&view, &question->grouping, question->of_ranges);
		question->sort.field = FIELD_TOTAL;
		status = group_rows_find_sort(&view, sort, &question->sort);
	}

	/* Of a series in time the end matters as much as the start. */
	bool series = question->sort.field == FIELD_MINUTE || question->sort.field == FIELD_HOUR;
	question->histogram = invocation_flag(invocation, QUESTION_HISTOGRAM) != NULL;
	if (invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO) && !series)
		question->limit = question->histogram ? TERMINAL_HISTOGRAMS : TERMINAL_ROWS;
	return status == STATUS_OK ? invocation_limit(invocation, QUESTION_LIMIT, &question->limit)
				   : status;
}

int question_ask(const struct invocation *invocation, const struct filter_list *filters,
		 struct grouping first_keys)
{
	struct question question;
	struct session session;
	int status = plan(invocation, filters, first_keys, &question);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	struct groups groups;
	status = groups_fetch(&session, filters, &question.grouping,
			      invocation_flag(invocation, QUESTION_EXACT) != NULL, &groups);
	struct answer kernels = {0};
	if (status == STATUS_OK && grouping_has(&question.grouping, GROUP_CLASS) &&
	    !question.of_ranges) {
		status = unknown_class_fetch(&session, filters, &kernels);
		question.kernels = &kernels;
	}
	status = session_close(&session, status);
	if (status == STATUS_OK)
		status = question_show(&question, &groups, invocation->format, stdout,
				       output_width(stdout));
	if (status == STATUS_OK && groups.count == 0)
		no_match_hint(filters, groups.answer.coverage);
	answer_release(&kernels);
	groups_release(&groups);
	return status;
}
