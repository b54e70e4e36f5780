/* Turns the result of `diff` into its verdict, rows, JSON summary and footer. */
#include "tools/kprofctl/analysis/diff/diff_rows.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/diff/joint_coverage.h"
#include "tools/kprofctl/analysis/diff/verdict.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/view.h"

/* A narrower table has no columns for the averages and counts of each side. */
#define WIDE_TABLE 120

static const char *const status_names[CHANGE_STATUS_COUNT] = {
	[CHANGE_SLOWER] = "slower", [CHANGE_FASTER] = "faster", [CHANGE_SAME] = "same",
	[CHANGE_NEW] = "new",       [CHANGE_GONE] = "gone",
};

static const char *const calls_names[] = {
	[CALLS_SAME] = "same",
	[CALLS_MORE] = "more",
	[CALLS_FEWER] = "fewer",
};

static const char *const match_names[MATCH_COUNT] = {
	[MATCH_NAME] = "name",
	[MATCH_SPELLING] = "spelling",
	[MATCH_SUFFIX] = "suffix",
};

static const struct view_field kernel_fields[] = {
	{FIELD_KERNEL_ID, 0, NOT_SHOWN}, {FIELD_NAME, 0, SHOWN},      {FIELD_SHORT_NAME, 0, SHOWN},
	{FIELD_KIND, 0, NOT_SHOWN},      {FIELD_CLASS, 0, NOT_SHOWN},
};
static const struct view_field shape_fields[] = {{FIELD_GRID, 0, SHOWN}, {FIELD_BLOCK, 2, SHOWN}};

enum column_of_change {
	OF_STATUS,
	OF_CALLS_STATUS,
	OF_SHOWN_REASON,
	OF_CHANGE,
	OF_PERCENT,
	OF_RATIO,
	OF_SHOWN_TOTALS,
	OF_SHOWN_TOTAL_RATIO = OF_SHOWN_TOTALS + SIDE_COUNT,
	OF_CALLS_RATIO,
	OF_FROM_SPEED,
	OF_FROM_CALLS,
	OF_AVERAGES,
	OF_COUNTS = OF_AVERAGES + SIDE_COUNT,
	OF_TOTALS = OF_COUNTS + SIDE_COUNT,
	OF_MATCH = OF_TOTALS + SIDE_COUNT,
	OF_INEXACT_MATCH,
	OF_NAMES,
	OF_REASON = OF_NAMES + SIDE_COUNT,
	/* Only an answer with host ranges has the columns from here on. */
	OF_CATEGORY,
	OF_SELF_CHANGE,
	OF_SELF_PERCENT,
	OF_SELF,
	OF_COLUMN_COUNT = OF_SELF + SIDE_COUNT
};

static const struct output_column columns[OF_COLUMN_COUNT] = {
	[OF_STATUS] = {"status", .type = CELL_TEXT},
	[OF_CALLS_STATUS] = {"calls_status", .type = CELL_TEXT},
	[OF_SHOWN_REASON] = {NULL, "STATUS", .type = CELL_TEXT},
	[OF_CHANGE] = {"change_ns", "CHANGE", .type = CELL_CHANGE},
	[OF_PERCENT] = {"change_percent", "OF ALL", CELL_PERCENT_CHANGE, .dispensable = 4},
	[OF_RATIO] = {"ratio", "AVG", .type = CELL_RATIO},
	[OF_SHOWN_TOTALS + SIDE_BASE] = {NULL, "BASE", CELL_DURATION, .dispensable = 3},
	[OF_SHOWN_TOTALS + SIDE_NEW] = {NULL, "NEW", CELL_DURATION, .dispensable = 3},
	[OF_SHOWN_TOTAL_RATIO] = {NULL, "RATIO", .type = CELL_RATIO},
	[OF_CALLS_RATIO] = {"calls_ratio", "CALLS", CELL_RATIO, .dispensable = 1},
	[OF_FROM_SPEED] = {"speed_change_ns", .type = CELL_CHANGE},
	[OF_FROM_CALLS] = {"calls_change_ns", .type = CELL_CHANGE},
	[OF_AVERAGES + SIDE_BASE] = {"base_avg_ns", "BASE AVG", CELL_DURATION, .dispensable = 5},
	[OF_AVERAGES + SIDE_NEW] = {"new_avg_ns", "NEW AVG", CELL_DURATION, .dispensable = 3},
	[OF_COUNTS + SIDE_BASE] = {"base_count", "BASE CALLS", CELL_COUNT, .dispensable = 7},
	[OF_COUNTS + SIDE_NEW] = {"new_count", "NEW CALLS", CELL_COUNT, .dispensable = 6},
	[OF_TOTALS + SIDE_BASE] = {"base_total_ns", .type = CELL_DURATION},
	[OF_TOTALS + SIDE_NEW] = {"new_total_ns", .type = CELL_DURATION},
	[OF_MATCH] = {"matched_by", .type = CELL_TEXT},
	[OF_INEXACT_MATCH] = {NULL, "MATCH", CELL_TEXT, .dispensable = 2},
	[OF_NAMES + SIDE_BASE] = {"base_names", .type = CELL_TEXTS},
	[OF_NAMES + SIDE_NEW] = {"new_names", .type = CELL_TEXTS},
	[OF_REASON] = {"reason", .type = CELL_TEXT},
	[OF_CATEGORY] = {"category", "CATEGORY", CELL_TEXT, .dispensable = 3, .readable_width = 15,
			 .only_if_varied = true},
	[OF_SELF_CHANGE] = {"self_change_ns", .type = CELL_CHANGE},
	[OF_SELF_PERCENT] = {"self_change_percent", .type = CELL_PERCENT_CHANGE},
	[OF_SELF + SIDE_BASE] = {"base_self_ns", .type = CELL_DURATION},
	[OF_SELF + SIDE_NEW] = {"new_self_ns", .type = CELL_DURATION},
};

/* The rows of classes, ranges and users hold many kernels, so they compare totals. */
static bool has_totals(const struct diff_result *result)
{
	return result->by != GROUP_KERNEL && result->by != GROUP_SHAPE;
}

static bool is_in_table(enum column_of_change column, const struct diff_result *result,
			size_t width)
{
	bool is_wide = width == 0 || width >= WIDE_TABLE;
	if (column >= OF_SHOWN_TOTALS && column <= OF_SHOWN_TOTAL_RATIO)
		return has_totals(result);
	if (column == OF_RATIO)
		return !has_totals(result);
	if (column == OF_PERCENT)
		return is_wide || result->by != GROUP_SHAPE;
	if (column >= OF_AVERAGES && column < OF_COUNTS)
		return is_wide && !has_totals(result);
	return column < OF_COUNTS || column == OF_CATEGORY || is_wide;
}

static void start_view(struct view *view, const struct diff_result *result, enum format format)
{
	if (result->by == GROUP_USER) {
		view_add(view, user_fields, USER_FIELD_COUNT);
	} else if (has_totals(result)) {
		enum field key = result->by == GROUP_CLASS ? FIELD_CLASS : FIELD_RANGE;
		view_add(view, &(struct view_field){key, 0, SHOWN}, 1);
	} else {
		view_add(view, kernel_fields, ARRAY_LENGTH(kernel_fields));
	}
	if (result->by == GROUP_SHAPE)
		view_add(view, shape_fields, ARRAY_LENGTH(shape_fields));
	if (result->has_self)
		view_set_heading(view, FIELD_SHORT_NAME, "RANGE");
	size_t width = output_width(stdout);
	for (int i = 0; i < (result->has_self ? OF_COLUMN_COUNT : OF_CATEGORY); i++) {
		struct output_column column = columns[i];
		if (!is_in_table(i, result, width))
			column.heading = NULL;
		view_add_extra(view, column);
	}
	view_start(view, format, stdout);
}

/* Sets the cells of a change whose share of all is that of base_ns. */
static void set_change(struct cell *cells, const struct change *change, double base_ns,
		       enum reason reason)
{
	const struct pair *pair = change->pair;
	bool inexact = pair->match != MATCH_NONE && pair->match != MATCH_NAME;
	cells[OF_STATUS] = cell_text(status_names[change->status]);
	cells[OF_CALLS_STATUS] = cell_text(calls_names[change->calls_status]);
	cells[OF_REASON] = cells[OF_SHOWN_REASON] = cell_text(reason_names[reason]);
	cells[OF_CHANGE] = cell_real(change->change_ns);
	cells[OF_PERCENT] = cell_real(100 * change->change_ns / base_ns);
	cells[OF_RATIO] = cell_real(change->ratio);
	cells[OF_CALLS_RATIO] = cell_real(change->calls_ratio);
	cells[OF_FROM_SPEED] = cell_real(change->from_speed_ns);
	cells[OF_FROM_CALLS] = cell_real(change->from_calls_ns);
	cells[OF_MATCH] = cell_text(match_names[pair->match]);
	cells[OF_INEXACT_MATCH] = cell_text(inexact ? match_names[pair->match] : NULL);
	for (int side = 0; side < SIDE_COUNT; side++) {
		const struct half *half = &pair->halves[side];
		if (half->stats.count)
			cells[OF_AVERAGES + side] = cell_number(stats_average_ns(&half->stats));
		cells[OF_COUNTS + side] = cell_number(half->stats.count);
		cells[OF_TOTALS + side] = cell_number(half->stats.total_ns);
		if (inexact)
			cells[OF_NAMES + side] = cell_list(half->names, half->name_count);
	}
}

/*
 * `change` gives the cells, and `shown` is the same pair's in the comparison that is shown. They
 * differ only in the JSON and CSV of host ranges.
 */
static int write_kernel(struct view *view, const struct diff_result *result,
			const struct comparison *comparison, const struct change *change,
			const struct change *shown)
{
	struct cell cells[OF_COLUMN_COUNT] = {0};
	set_change(cells, change, comparison->total_ns[SIDE_BASE],
		   diff_result_reason(result, shown));
	cells[OF_CATEGORY] = cell_text(change_kernel(change)->category);
	cells[OF_SELF_CHANGE] = cell_real(shown->change_ns);
	cells[OF_SELF_PERCENT] =
		cell_real(100 * shown->change_ns / diff_result_shown(result)->total_ns[SIDE_BASE]);
	for (int side = 0; side < SIDE_COUNT; side++)
		cells[OF_SELF + side] = cell_number(shown->pair->halves[side].stats.total_ns);
	struct row row = {.extra = cells};
	row_set_kernel(&row, change_kernel(change));
	return view_row(view, &row);
}

static int write_kernels(struct view *view, const struct diff_result *result, uint64_t limit)
{
	const struct comparison *shown = diff_result_shown(result);
	const struct pair *shown_pairs =
		result->has_self ? result->self_pairs.items : result->pairs.items;
	size_t *places = calloc(shown->count + 1, sizeof(*places));
	if (!places)
		return report_no_memory();
	for (size_t i = 0; i < shown->count; i++)
		places[shown->changes[i].pair - shown_pairs] = i;

	const struct comparison *listed =
		view->output.format == FORMAT_TABLE ? shown : &result->comparison;
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < listed->count && i < limit; i++) {
		const struct change *change = &listed->changes[i];
		size_t place = listed == shown ? i : places[change->pair - result->pairs.items];
		status = write_kernel(view, result, listed, change, &shown->changes[place]);
	}
	free(places);
	return status;
}

static int write_part(struct view *view, const struct diff_result *result, const struct part *part)
{
	const struct comparison *comparison = &result->comparison;
	const struct change *change = &part->change;
	struct cell cells[OF_COLUMN_COUNT] = {0};
	set_change(cells, change, comparison->total_ns[SIDE_BASE],
		   has_totals(result)
			   ? causes_reason_of_total(change, comparison->threshold_percent)
			   : causes_reason(change, NULL));
	double base_ns = (double)part->pair.halves[SIDE_BASE].stats.total_ns;
	double new_ns = fmin(fmax(base_ns + change->change_ns, 0), (double)INT64_MAX);
	cells[OF_SHOWN_TOTALS + SIDE_BASE] = cells[OF_TOTALS + SIDE_BASE];
	cells[OF_SHOWN_TOTALS + SIDE_NEW] = cell_number((uint64_t)round(new_ns));
	cells[OF_SHOWN_TOTAL_RATIO] = cell_real(new_ns / base_ns);

	struct row row = {.extra = cells};
	row_set_kernel(&row, change_kernel(change));
	row_set_shape(&row, part->keys->shape);
	row.cells[FIELD_RANGE] = cell_text(part->keys->range);
	if (result->by == GROUP_USER)
		row_set_user(&row, part->keys->uid);
	return view_row(view, &row);
}

/* The largest change comes first, and equal ones keep the order of their keys. */
static int compare_parts(const void *left, const void *right)
{
	const struct part *a = *(const struct part *const *)left;
	const struct part *b = *(const struct part *const *)right;
	double a_ns = round(fabs(a->change.change_ns));
	double b_ns = round(fabs(b->change.change_ns));
	if (a_ns != b_ns)
		return a_ns > b_ns ? -1 : 1;
	return (a > b) - (a < b);
}

static int write_parts(struct view *view, const struct diff_result *result, uint64_t limit)
{
	const struct breakdown *breakdown = &result->breakdown;
	const struct part **sorted = calloc(breakdown->count + 1, sizeof(const struct part *));
	if (!sorted)
		return report_no_memory();
	for (size_t i = 0; i < breakdown->count; i++)
		sorted[i] = &breakdown->parts[i];
	qsort(sorted, breakdown->count, sizeof(const struct part *), compare_parts);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < breakdown->count && i < limit; i++)
		status = write_part(view, result, sorted[i]);
	free(sorted);
	return status;
}

static struct cell cell_if(bool known, struct cell cell)
{
	return known ? cell : (struct cell){0};
}

static void write_summary(struct output *output, const struct diff_result *result,
			  const struct verdict *verdict)
{
	const struct comparison *comparison = &result->comparison;
	const struct comparison *self = &result->self_comparison;
	const struct causes *causes = &result->causes;
	const struct mean_step *steps = result->steps;
	const struct diff_sides *sides = result->sides;
	bool steps_known = sides->is_whole && !sides->steps_refused;
	bool of_kernels = !result->has_self;
	const struct {
		const char *key;
		enum cell_type type;
		struct cell cell;
	} fields[] = {
		{"change_ns", CELL_CHANGE, cell_real(comparison->change_ns)},
		{"change_percent", CELL_PERCENT_CHANGE,
		 cell_real(100 * comparison->change_ns / comparison->total_ns[SIDE_BASE])},
		{"speed_change_ns", CELL_CHANGE, cell_real(comparison->from_speed_ns)},
		{"calls_change_ns", CELL_CHANGE, cell_real(comparison->from_calls_ns)},
		{"new_change_ns", CELL_CHANGE, cell_real(comparison->from_new_ns)},
		{"gone_change_ns", CELL_CHANGE, cell_real(comparison->from_gone_ns)},
		{"slowdown_percent", CELL_PERCENT_CHANGE, cell_real(comparison->slowdown_percent)},
		{"length_ratio", CELL_RATIO, cell_real(comparison->length_ratio)},

		{"step_change_percent", CELL_PERCENT_CHANGE,
		 cell_real(result->step_change_percent)},
		{"base_steps", CELL_COUNT,
		 cell_if(steps_known, cell_number(steps[SIDE_BASE].count))},
		{"new_steps", CELL_COUNT, cell_if(steps_known, cell_number(steps[SIDE_NEW].count))},
		{"base_step_ns", CELL_DURATION,
		 cell_if(steps[SIDE_BASE].count, cell_number(steps[SIDE_BASE].duration_ns))},
		{"new_step_ns", CELL_DURATION,
		 cell_if(steps[SIDE_NEW].count, cell_number(steps[SIDE_NEW].duration_ns))},
		{"step_compute_change_ns", CELL_CHANGE,
		 cell_real(diff_result_step_change_ns(result, STEP_COMPUTE))},
		{"step_communication_change_ns", CELL_CHANGE,
		 cell_real(diff_result_step_change_ns(result, STEP_EXPOSED_COMMUNICATION))},
		{"step_copy_change_ns", CELL_CHANGE,
		 cell_real(diff_result_step_change_ns(result, STEP_EXPOSED_COPY))},
		{"step_idle_change_ns", CELL_CHANGE,
		 cell_real(diff_result_step_change_ns(result, STEP_IDLE))},
		{"step_idle_cause", CELL_TEXT, cell_text(diff_result_idle_cause(result))},

		{"base_copy_ns", CELL_DURATION,
		 cell_if(sides->is_whole, cell_number(sides->copies[SIDE_BASE].total_ns))},
		{"new_copy_ns", CELL_DURATION,
		 cell_if(sides->is_whole, cell_number(sides->copies[SIDE_NEW].total_ns))},
		{"copy_change_ns", CELL_CHANGE, cell_real(result->copy_change_ns)},
		{"self_change_ns", CELL_CHANGE,
		 cell_if(result->has_self, cell_real(self->change_ns))},
		{"self_change_percent", CELL_PERCENT_CHANGE,
		 cell_real(100 * self->change_ns / self->total_ns[SIDE_BASE])},

		{"shapes_compared", CELL_BOOLEAN, cell_number(sides->has_shapes)},
		{"like_slowdown_percent", CELL_PERCENT_CHANGE,
		 cell_if(of_kernels, cell_real(causes->like_slowdown_percent))},
		{"mix_change_ns", CELL_CHANGE, cell_if(of_kernels, cell_real(causes->from_mix_ns))},
		{"findings", CELL_TEXTS, cell_list(verdict->codes, verdict->count)},
		{"verdict", CELL_TEXTS, cell_list(verdict->sentences, verdict->count)},
	};
	struct output_column summary[ARRAY_LENGTH(fields)];
	struct cell cells[ARRAY_LENGTH(fields)];
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		summary[i] = (struct output_column){fields[i].key, .type = fields[i].type};
		cells[i] = fields[i].cell;
	}
	output_object(output, "summary", summary, cells, ARRAY_LENGTH(fields));
}

/* Says in one paragraph how the rows came about, where that is not obvious. */
static void remark_on_method(struct output *output, const struct diff_result *result)
{
	const struct comparison *comparison = diff_result_shown(result);
	struct buffer text = {0};
	if (fabs(comparison->length_ratio - 1) >= 0.005)
		text_append_format(&text,
				   " The new run is %.3gx as long, and is scaled to the base.",
				   comparison->length_ratio);
	if (comparison->one_offs && fabs(comparison->length_ratio - 1) >= 0.05)
		text_append_format(&text, " Not scaled, but taken for one-off work: %s.",
				   units_counted(comparison->one_offs, "kernel").text);
	if (result->by == GROUP_KERNEL) {
		if (comparison->unclear)
			text_append_format(
				&text, " Over %g%% slower, but with too few calls to be sure: %s.",
				comparison->threshold_percent,
				units_counted(comparison->unclear, "kernel").text);
		if (comparison->match_counts[MATCH_SUFFIX])
			text_append_format(
				&text, " Matched apart from a numeric suffix or a hash: %s.",
				units_counted(comparison->match_counts[MATCH_SUFFIX], "row").text);
		if (comparison->match_counts[MATCH_SPELLING])
			text_append_format(
				&text, " Matched apart from spelling, such as Nsight's: %s.",
				units_counted(comparison->match_counts[MATCH_SPELLING], "row")
					.text);
	}
	if (text.length && !text.failed)
		output_remark(output, "%s", text_finish(&text) + 1);
	buffer_release(&text);
}

int diff_rows_write(const struct diff_result *result, enum format format, uint64_t limit)
{
	struct verdict verdict;
	int status = verdict_make(result, &verdict) < 0 ? report_no_memory() : STATUS_OK;
	struct view view = {0};
	start_view(&view, result, format);
	for (size_t i = 0; i < verdict.count; i++)
		output_verdict_continued(&view.output, verdict.sentences[i]);
	bool by_kernel = result->by == GROUP_KERNEL;
	if (status == STATUS_OK)
		status = by_kernel ? write_kernels(&view, result, limit)
				   : write_parts(&view, result, limit);

	write_summary(&view.output, result, &verdict);
	remark_on_method(&view.output, result);
	output_remark_on_rest(&view.output,
			      by_kernel ? result->comparison.count : result->breakdown.count);
	if (status == STATUS_OK)
		status = joint_coverage_finish(&view.output, result);
	output_release(&view.output);
	verdict_release(&verdict);
	return status;
}
