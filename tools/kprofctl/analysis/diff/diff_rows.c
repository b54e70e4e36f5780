/* Turns a comparison into rows, a summary in words, and one coverage for both runs. */
#include "tools/kprofctl/analysis/diff/diff_rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/view.h"

/* A larger share of a side's time in kernels that the other lacks gets a warning. */
#define NOTABLE_UNSHARED 0.05

const char *const side_names[SIDE_COUNT] = {[SIDE_BASE] = "base", [SIDE_NEW] = "new"};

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

enum column_of_change {
	OF_STATUS,
	OF_CALLS_STATUS,
	OF_BOTH_STATUSES,
	OF_CHANGE,
	OF_PERCENT,
	OF_RATIO,
	OF_CALLS_RATIO,
	OF_FROM_SPEED,
	OF_FROM_CALLS,
	OF_AVERAGES,
	OF_COUNTS = OF_AVERAGES + SIDE_COUNT,
	OF_TOTALS = OF_COUNTS + SIDE_COUNT,
	OF_MATCH = OF_TOTALS + SIDE_COUNT,
	OF_INEXACT_MATCH,
	OF_NAMES,
	/* Only an answer with ranges has this last column. */
	OF_CATEGORY = OF_NAMES + SIDE_COUNT,
	OF_COLUMN_COUNT
};

static const struct output_column columns[OF_COLUMN_COUNT] = {
	[OF_STATUS] = {"status", .type = CELL_TEXT},
	[OF_CALLS_STATUS] = {"calls_status", .type = CELL_TEXT},
	[OF_BOTH_STATUSES] = {NULL, "STATUS", .type = CELL_TEXT},
	[OF_CHANGE] = {"change_ns", "CHANGE", .type = CELL_CHANGE},
	[OF_PERCENT] = {"change_percent", "OF ALL", CELL_PERCENT_CHANGE, .dispensable = 4},
	[OF_RATIO] = {"ratio", "AVG", .type = CELL_RATIO},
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
	[OF_CATEGORY] = {"category", "CATEGORY", CELL_TEXT, .readable_width = 15},
};

static struct short_text format_statuses(const struct change *change)
{
	struct short_text out;
	bool calls_differ =
		change->calls_status == CALLS_MORE || change->calls_status == CALLS_FEWER;
	if (!calls_differ)
		snprintf(out.text, sizeof(out.text), "%s", status_names[change->status]);
	else if (change->status == CHANGE_SAME)
		snprintf(out.text, sizeof(out.text), "%s calls", calls_names[change->calls_status]);
	else
		snprintf(out.text, sizeof(out.text), "%s, %s", status_names[change->status],
			 calls_names[change->calls_status]);
	return out;
}

static int write_change(struct view *view, const struct comparison *comparison,
			const struct change *change)
{
	const struct pair *pair = change->pair;
	bool inexact = pair->match == MATCH_SPELLING || pair->match == MATCH_SUFFIX;
	struct short_text statuses = format_statuses(change);
	struct cell cells[OF_COLUMN_COUNT] = {
		[OF_STATUS] = cell_text(status_names[change->status]),
		[OF_CALLS_STATUS] = cell_text(calls_names[change->calls_status]),
		[OF_BOTH_STATUSES] = cell_text(statuses.text),
		[OF_CHANGE] = cell_real(change->change_ns),
		[OF_PERCENT] = cell_real(100 * change->change_ns / comparison->total_ns[SIDE_BASE]),
		[OF_RATIO] = cell_real(change->ratio),
		[OF_CALLS_RATIO] = cell_real(change->calls_ratio),
		[OF_FROM_SPEED] = cell_real(change->from_speed_ns),
		[OF_FROM_CALLS] = cell_real(change->from_calls_ns),
		[OF_MATCH] = cell_text(match_names[pair->match]),
		[OF_INEXACT_MATCH] = cell_text(inexact ? match_names[pair->match] : NULL),
	};
	for (int side = 0; side < SIDE_COUNT; side++) {
		const struct half *half = &pair->halves[side];
		if (half->kernel)
			cells[OF_CATEGORY] = cell_text(half->kernel->category);
		if (half->stats.count)
			cells[OF_AVERAGES + side] = cell_number(stats_average_ns(&half->stats));
		cells[OF_COUNTS + side] = cell_number(half->stats.count);
		cells[OF_TOTALS + side] = cell_number(half->stats.total_ns);
		if (inexact)
			cells[OF_NAMES + side] = cell_list(half->names, half->name_count);
	}
	struct row row = {.extra = cells};
	row_set_kernel(&row, change_kernel(change));
	return view_row(view, &row);
}

static void write_summary(struct output *output, const struct comparison *comparison)
{
	static const struct output_column summary[] = {
		{"change_ns", .type = CELL_CHANGE},
		{"change_percent", .type = CELL_PERCENT_CHANGE},
		{"speed_change_ns", .type = CELL_CHANGE},
		{"calls_change_ns", .type = CELL_CHANGE},
		{"new_change_ns", .type = CELL_CHANGE},
		{"gone_change_ns", .type = CELL_CHANGE},
		{"slowdown_percent", .type = CELL_PERCENT_CHANGE},
		{"length_ratio", .type = CELL_RATIO},
	};
	const struct cell cells[ARRAY_LENGTH(summary)] = {
		cell_real(comparison->change_ns),
		cell_real(100 * comparison->change_ns / comparison->total_ns[SIDE_BASE]),
		cell_real(comparison->from_speed_ns),
		cell_real(comparison->from_calls_ns),
		cell_real(comparison->from_new_ns),
		cell_real(comparison->from_gone_ns),
		cell_real(comparison->slowdown_percent),
		cell_real(comparison->length_ratio),
	};
	output_object(output, "summary", summary, cells, ARRAY_LENGTH(summary));
}

static void remark_on_change(struct output *output, const struct comparison *comparison,
			     uint64_t base_total_ns)
{
	const struct {
		double ns;
		const char *cause;
	} parts[] = {
		{comparison->from_speed_ns, "the speed of calls"},
		{comparison->from_calls_ns, "their number"},
		{comparison->from_new_ns, "new kernels"},
		{comparison->from_gone_ns, "those that are gone"},
	};
	struct buffer text = {0};
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (i == 0 || fabs(parts[i].ns) >= 0.5)
			text_append_format(&text, "%s%s from %s", i ? ", " : "",
					   units_change(parts[i].ns).text, parts[i].cause);
	output_remark(output, "Total: %s on the base's %s: %s.",
		      units_change(comparison->change_ns).text, units_duration(base_total_ns).text,
		      text_finish(&text));

	buffer_clear(&text);
	for (int status = 0; status < CHANGE_STATUS_COUNT; status++)
		text_append_format(&text, "%s%s %s", status ? ", " : "",
				   units_count(comparison->status_counts[status]).text,
				   status_names[status]);
	output_remark(output, "Kernels: %s.", text_finish(&text));
	buffer_release(&text);
	if (comparison->unclear)
		output_remark(output, "Over %g%% slower, but with too few calls to be sure: %s.",
			      comparison->threshold_percent,
			      units_counted(comparison->unclear, "kernel").text);
}

static void remark_on_method(struct output *output, const struct comparison *comparison)
{
	if (isfinite(comparison->slowdown_percent))
		output_remark(output,
			      "Speed: kernels in both runs are %.1f%% %s, "
			      "weighted by the base's calls.",
			      fabs(comparison->slowdown_percent),
			      comparison->slowdown_percent < 0 ? "faster" : "slower");
	if (isfinite(comparison->length_ratio) && comparison->length_ratio != 1)
		output_remark(output,
			      "Length: the new run makes %.3gx the calls; "
			      "CHANGE and CALLS allow for that.",
			      comparison->length_ratio);
	if (comparison->one_offs)
		output_remark(output,
			      "Called equally often in both, so taken for one-off work: %s.",
			      units_counted(comparison->one_offs, "kernel").text);
	if (comparison->match_counts[MATCH_SUFFIX])
		output_remark(output, "Matched apart from a numeric suffix or a hash: %s.",
			      units_counted(comparison->match_counts[MATCH_SUFFIX], "row").text);
	if (comparison->match_counts[MATCH_SPELLING])
		output_remark(output, "Matched apart from spelling, such as Nsight's: %s.",
			      units_counted(comparison->match_counts[MATCH_SPELLING], "row").text);
	output_remark_on_rest(output, comparison->count);
}

/* Owns its caveats and its list of gaps, but borrows each gap. */
struct joint_coverage {
	Kprof__Coverage message;
	uint64_t losses[LOSS_CAUSE_COUNT];
	struct caveat_list caveats;
	size_t gap_capacity;
	bool failed;
};

static void add_gaps(struct joint_coverage *joint, const Kprof__Coverage *added)
{
	Kprof__Coverage *message = &joint->message;
	message->has_gaps_left_out &= added->has_gaps_left_out;
	message->gaps_left_out += added->gaps_left_out;
	for (size_t i = 0; i < added->n_gaps; i++) {
		if (ARRAY_RESERVE(message->gaps, joint->gap_capacity, message->n_gaps + 1) < 0) {
			joint->failed = true;
			return;
		}
		size_t place = message->n_gaps++;
		for (; place > 0 && message->gaps[place - 1]->from_ns > added->gaps[i]->from_ns;
		     place--)
			message->gaps[place] = message->gaps[place - 1];
		message->gaps[place] = added->gaps[i];
	}
}

static void add_coverage(struct joint_coverage *joint, const Kprof__Coverage *added, enum side side)
{
	Kprof__Coverage *message = &joint->message;
	if (added->has_from_ns && added->has_to_ns) {
		message->from_ns =
			MIN(message->has_from_ns ? message->from_ns : UINT64_MAX, added->from_ns);
		message->to_ns = MAX(message->to_ns, added->to_ns);
		message->has_from_ns = message->has_to_ns = true;
	}
	message->sources += added->sources;
	message->incomplete_sources += added->incomplete_sources;
	for (size_t cause = 0; cause < added->n_losses; cause++) {
		uint64_t *sum =
			&joint->losses[cause < LOSS_CAUSE_COUNT ? cause
								: KPROF__LOSS_CAUSE__LOSS_LIMIT];
		*sum = stats_sum(*sum, added->losses[cause]);
	}
	char prefix[16];
	snprintf(prefix, sizeof(prefix), "--%s: ", side_names[side]);
	for (size_t i = 0; i < added->n_caveats; i++)
		caveat_list_copy(&joint->caveats, prefix, added->caveats[i]);
	add_gaps(joint, added);
}

static const char *model_of(const struct group *group)
{
	return group->message->gpu ? group->message->gpu->name : NULL;
}

/* Appends the known GPU models, each once and sorted by name. */
static void describe_models(struct buffer *out, const struct groups *gpus)
{
	for (const char *last = "", *next; true; last = next) {
		next = NULL;
		for (size_t i = 0; i < gpus->count; i++) {
			const char *model = model_of(&gpus->items[i]);
			if (model && strcmp(model, last) > 0 && (!next || strcmp(model, next) < 0))
				next = model;
		}
		if (!next)
			return;
		text_append_format(out, "%s%s", out->length ? " and " : "", next);
	}
}

static void warn_of_models(struct joint_coverage *joint, const struct diff_sides *sides)
{
	struct buffer base = {0};
	struct buffer new = {0};
	describe_models(&base, &sides->gpus[SIDE_BASE]);
	describe_models(&new, &sides->gpus[SIDE_NEW]);
	if (base.length && new.length && strcmp(text_finish(&base), text_finish(&new)) != 0)
		caveat_list_add(&joint->caveats, "gpu_models_differ",
				"The GPU models differ: the base ran on %s, the new run on %s.",
				text_finish(&base), text_finish(&new));
	joint->failed |= base.failed || new.failed;
	buffer_release(&base);
	buffer_release(&new);
}

static void warn_of_unshared(struct joint_coverage *joint, const struct comparison *comparison)
{
	double base = comparison->unshared_ns[SIDE_BASE] / comparison->total_ns[SIDE_BASE];
	double new = comparison->unshared_ns[SIDE_NEW] / comparison->total_ns[SIDE_NEW];
	if (comparison->count > 0 && isnan(comparison->length_ratio))
		caveat_list_add(&joint->caveats, "not_scaled",
				"The sides share too little for their lengths to be compared, so "
				"nothing is scaled.");
	if (isfinite(base + new) && fmax(base, new) > NOTABLE_UNSHARED)
		caveat_list_add(&joint->caveats, "unshared_kernels",
				"Kernels that the other side lacks are %.0f%% of the base's time "
				"and %.0f%% of the new run's; --fail-above does not judge them.",
				100 * base, 100 * new);
}

static int finish(struct output *output, const struct comparison *comparison,
		  const struct diff_sides *sides)
{
	struct joint_coverage joint = {.message = KPROF__COVERAGE__INIT};
	joint.message.losses = joint.losses;
	joint.message.n_losses = LOSS_CAUSE_COUNT;
	joint.message.has_gaps_left_out = true;
	for (int side = 0; side < SIDE_COUNT; side++)
		add_coverage(&joint, sides->kernels[side].answer.coverage, side);
	warn_of_models(&joint, sides);
	warn_of_unshared(&joint, comparison);
	caveat_list_attach(&joint.caveats, &joint.message);
	int status = joint.failed || joint.caveats.failed ? report_no_memory()
							  : output_finish(output, &joint.message);
	caveat_list_release(&joint.caveats);
	free(joint.message.gaps);
	return status;
}

static bool has_categories(const struct diff_sides *sides)
{
	for (int side = 0; side < SIDE_COUNT; side++)
		for (size_t i = 0; i < sides->kernels[side].count; i++)
			if (sides->kernels[side].items[i].message->kernel->category)
				return true;
	return false;
}

int diff_rows_write(const struct comparison *comparison, const struct diff_sides *sides,
		    enum format format, uint64_t limit)
{
	struct view view = {0};
	view_add(&view, kernel_fields, ARRAY_LENGTH(kernel_fields));
	for (size_t i = 0; i < OF_CATEGORY; i++)
		view_add_extra(&view, columns[i]);
	if (has_categories(sides))
		view_add_extra(&view, columns[OF_CATEGORY]);
	view_start(&view, format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < comparison->count && i < limit; i++)
		status = write_change(&view, comparison, &comparison->changes[i]);

	write_summary(&view.output, comparison);
	remark_on_change(&view.output, comparison, sides->kernels[SIDE_BASE].total_ns);
	remark_on_method(&view.output, comparison);
	if (status == STATUS_OK)
		status = finish(&view.output, comparison, sides);
	output_release(&view.output);
	return status;
}
