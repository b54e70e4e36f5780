/* Turns the suspects into rows, sentences that explain them, and caveats. */
#include "tools/kprofctl/analysis/stragglers/suspect_rows.h"

#include <math.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/client/unknown_class.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/view.h"

/* Of the flagged rows, this many get a sentence under a table. */
#define EXPLAINED_ROWS 5

static const char *const cause_names[CAUSE_COUNT] = {[CAUSE_GPU] = "gpu",
						     [CAUSE_KERNEL] = "kernel",
						     [CAUSE_HOST] = "host",
						     [CAUSE_LATE] = "late"};

static const char *const cause_titles[CAUSE_COUNT] = {[CAUSE_GPU] = "slow GPU",
						      [CAUSE_KERNEL] = "slow kernel",
						      [CAUSE_HOST] = "slow host",
						      [CAUSE_LATE] = "late"};

static const struct view_field rank_fields[] = {
	{FIELD_JOB, 1, SHOWN_IF_VARIED}, {FIELD_RANK, 0, SHOWN},         {FIELD_HOST, 2, SHOWN},
	{FIELD_GPU, 0, SHOWN},           {FIELD_GPU_UUID, 0, NOT_SHOWN}, {FIELD_GPU_NAME, 8, SHOWN},
};

static const struct view_field gpu_fields[] = {
	{FIELD_HOST, 1, SHOWN},     {FIELD_GPU, 0, SHOWN},           {FIELD_GPU_UUID, 4, SHOWN},
	{FIELD_GPU_NAME, 8, SHOWN}, {FIELD_JOB, 2, SHOWN_IF_VARIED},
};

enum verdict_column {
	OF_SLOWDOWN,
	OF_FLAGGED,
	OF_KERNELS,
	OF_GAPS,
	OF_WAIT,
	OF_JOBS,
	OF_SLOW_JOBS,
	OF_SHARED,
	OF_CAUSE,
	OF_TITLE,
	OF_REASON,
	OF_COLUMN_COUNT
};

#define OPTIONAL_COLUMN(key, heading, type_, rank)                   \
	{                                                            \
		key, heading, .type = (type_), .dispensable = (rank) \
	}

static const struct output_column verdict_columns[OF_COLUMN_COUNT] = {
	[OF_SLOWDOWN] = {"slowdown", "SLOWDOWN", .type = CELL_RATIO},
	[OF_FLAGGED] = {"flagged", .type = CELL_BOOLEAN},
	[OF_KERNELS] = OPTIONAL_COLUMN("kernel_ratio", "KERNELS", CELL_RATIO, 3),
	[OF_GAPS] = OPTIONAL_COLUMN("gap_ratio", "GAPS", CELL_RATIO, 3),
	[OF_WAIT] = OPTIONAL_COLUMN("wait_ratio", "WAIT", CELL_RATIO, 3),
	[OF_JOBS] = OPTIONAL_COLUMN("jobs", "JOBS", CELL_COUNT, 3),
	[OF_SLOW_JOBS] = OPTIONAL_COLUMN("slow_jobs", "SLOW IN", CELL_COUNT, 3),
	[OF_SHARED] = OPTIONAL_COLUMN("shared_kernels", NULL, CELL_COUNT, 0),
	[OF_CAUSE] = {"cause", .type = CELL_TEXT},
	[OF_TITLE] = {NULL, "FLAGGED", .type = CELL_TEXT, .even_if_empty = true},
	[OF_REASON] = {"reason", .type = CELL_TEXT},
};

static bool has_column(const struct straggler_analysis *analysis, enum verdict_column column)
{
	return analysis->by_gpu ? column != OF_KERNELS && column != OF_GAPS && column != OF_WAIT
				: column != OF_JOBS && column != OF_SLOW_JOBS;
}

static double percent_more(double ratio)
{
	return 100 * (ratio - 1);
}

static void describe_cause(struct buffer *out, const struct suspect *suspect, enum cause cause)
{
	text_append_format(out, "%s%s: ", out->length ? "; " : "", cause_titles[cause]);
	if (cause == CAUSE_GPU)
		text_append_format(out, "its kernels take %.0f%% longer",
				   percent_more(suspect->kernel_ratio));
	else if (cause == CAUSE_KERNEL && isfinite(suspect->worst_ratio))
		text_append_format(out, "%s takes %.0f%% longer", suspect->worst_kernel->short_name,
				   percent_more(suspect->worst_ratio));
	else if (cause == CAUSE_KERNEL)
		text_append_format(out, "%s takes longer", suspect->worst_kernel->short_name);
	else if (cause == CAUSE_HOST && isfinite(suspect->gap_ratio))
		text_append_format(out, "the gaps between its launches are %.0f%% longer",
				   percent_more(suspect->gap_ratio));
	else if (cause == CAUSE_HOST)
		text_append(out, "it alone has gaps between its launches");
	else
		text_append(out, "the others wait for it, so it may have more to do");
}

/* Returns the text of the `reason` column, which may live in `out`, or NULL if there is none. */
static const char *describe_reason(struct buffer *out, const struct straggler_analysis *analysis,
				   const struct suspect *suspect)
{
	out->length = 0;
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		if (suspect->causes & 1U << cause)
			describe_cause(out, suspect, cause);
	if (suspect->causes && analysis->by_gpu)
		text_append_format(out, ", in %s of %s", units_count(suspect->slow_jobs).text,
				   units_counted(suspect->jobs, "job").text);
	if (suspect->causes && percent_more(suspect->wait_ratio) < -analysis->threshold_percent)
		text_append_format(out, "; it waits %.0f%% less in collectives",
				   -percent_more(suspect->wait_ratio));
	if (suspect->causes)
		return text_finish(out);
	if (isnan(suspect->slowdown))
		return "it has no peer to be compared with";
	if (percent_more(suspect->slowdown) <= analysis->threshold_percent)
		return NULL;
	return analysis->by_gpu ? "slower, but not clearly and across jobs"
				: "slower, but within the spread of the ranks";
}

static int write_row(struct view *view, const struct straggler_analysis *analysis,
		     const struct suspect *suspect)
{
	struct buffer reason = {0};
	bool flagged = suspect->causes;
	struct cell cells[OF_COLUMN_COUNT] = {
		[OF_SLOWDOWN] = cell_real(suspect->slowdown),
		[OF_FLAGGED] = cell_number(flagged),
		[OF_KERNELS] = cell_real(suspect->kernel_ratio),
		[OF_GAPS] = cell_real(suspect->gap_ratio),
		[OF_WAIT] = cell_real(suspect->wait_ratio),
		[OF_JOBS] = cell_number(suspect->jobs),
		[OF_SLOW_JOBS] = cell_number(suspect->slow_jobs),
		[OF_SHARED] = cell_number(suspect->shared_kernels),
		[OF_CAUSE] = cell_text(flagged ? cause_names[suspect->main_cause] : NULL),
		[OF_TITLE] = cell_text(flagged ? cause_titles[suspect->main_cause] : NULL),
		[OF_REASON] = cell_text(describe_reason(&reason, analysis, suspect)),
	};
	struct cell shown[OF_COLUMN_COUNT];
	for (int i = 0, count = 0; i < OF_COLUMN_COUNT; i++)
		if (has_column(analysis, i))
			shown[count++] = cells[i];

	const Kprof__Group *group = suspect->group;
	struct row row = {.extra = shown};
	row_set_device(&row, group->gpu);
	row.cells[FIELD_HOST] = cell_text(group->host);
	row.cells[FIELD_RANK] = CELL_OF(group, rank);
	/* A GPU with no UUID is known only within its job. */
	row.cells[FIELD_JOB] = cell_text(analysis->by_gpu && group->gpu->uuid ? NULL : group->job);
	int status = reason.failed ? report_no_memory() : view_row(view, &row);
	buffer_release(&reason);
	return status;
}

static const char *describe_who(struct buffer *out, const struct straggler_analysis *analysis,
				const struct suspect *suspect)
{
	const Kprof__Group *group = suspect->group;
	if (!analysis->by_gpu)
		text_append_format(out, "Rank %u%s%s", group->rank, group->job ? " of job " : "",
				   group->job ? group->job : "");
	else if (group->gpu->uuid)
		text_append(out, group->gpu->uuid);
	else
		text_append_format(out, "GPU %u", group->gpu->index);
	if (group->host)
		text_append_format(out, " on %s", group->host);
	return text_finish(out);
}

static void explain(struct output *output, const struct straggler_analysis *analysis,
		    const struct suspect *suspect)
{
	struct buffer who = {0};
	struct buffer reason = {0};
	output_remark(output, "%s: %s.", describe_who(&who, analysis, suspect),
		      describe_reason(&reason, analysis, suspect));
	buffer_release(&who);
	buffer_release(&reason);
}

/* Names the rank that waits least. Even if it is not flagged, it is where to look first. */
static void remark_on_waiting(struct output *output, const struct straggler_analysis *analysis)
{
	const struct suspect *least = NULL;
	for (size_t i = 0; i < analysis->suspects.count; i++)
		if (analysis->suspects.items[i].wait_ratio <
		    (least ? least->wait_ratio : SUSPECTS_LATE_WAIT_RATIO))
			least = &analysis->suspects.items[i];
	if (!least || least->causes)
		return;
	struct buffer who = {0};
	output_remark(output, "%s waits least in collectives.",
		      describe_who(&who, analysis, least));
	buffer_release(&who);
}

static void remark_on_rows(struct output *output, const struct straggler_analysis *analysis)
{
	const struct suspects *suspects = &analysis->suspects;
	size_t flagged = 0, compared = 0, unclear = 0;
	for (size_t i = 0; i < suspects->count; i++) {
		const struct suspect *suspect = &suspects->items[i];
		if (suspect->causes && flagged++ < EXPLAINED_ROWS)
			explain(output, analysis, suspect);
		compared += !isnan(suspect->slowdown);
		unclear += !suspect->causes &&
			   percent_more(suspect->slowdown) > analysis->threshold_percent;
	}
	remark_on_waiting(output, analysis);
	const char *noun = analysis->by_gpu ? "GPU" : "rank";
	if (compared)
		output_remark(output, "Total: %s of %s flagged. Ratios are to the median %s.",
			      units_count(flagged).text, units_counted(compared, noun).text, noun);
	if (unclear)
		output_remark(output, "Over %g%% slower, but not clearly apart from the rest: %s.",
			      analysis->threshold_percent, units_counted(unclear, noun).text);
	output_remark_on_rest(output, suspects->count);
}

static void add_own_caveats(struct caveat_list *caveats, const struct straggler_analysis *analysis)
{
	const struct suspects *suspects = &analysis->suspects;
	bool unjudged = suspects->count && isnan(suspects->items[suspects->count - 1].slowdown);
	if (suspects->unplaced_records && analysis->by_gpu)
		caveat_list_add(caveats, "no_gpu", "Kernels with no GPU were left out.");
	if (suspects->unplaced_records && !analysis->by_gpu)
		caveat_list_add(
			caveats, "no_rank",
			"Processes with no rank were left out: set KPROF_RANK, or try --by gpu.");
	if (unjudged && analysis->by_gpu)
		caveat_list_add(
			caveats, "no_peer",
			"A GPU that shares no kernel with another of its model cannot be judged.");
	if (unjudged && !analysis->by_gpu)
		caveat_list_add(
			caveats, "no_peer",
			"A rank cannot be judged "
			"unless the filters select another of its job with the same kernels.");
	/* A collective's time is waiting, so taking it for compute hides the slow member. */
	if (suspects->count && !isnan(suspects->items[0].slowdown))
		unknown_class_warn(caveats, &analysis->groups.answer, "counts as compute");
	if (suspects->mixed_models)
		caveat_list_add(caveats, "gpu_models_differ",
				"The ranks of a job ran on different GPU models.");
	if (!analysis->by_gpu && coverage_has_losses(analysis->groups.answer.coverage))
		caveat_list_add(caveats, "losses_look_slow",
				"Records that were lost look like gaps, and so like a slow host.");
}

static int finish(struct output *output, const struct straggler_analysis *analysis)
{
	Kprof__Coverage coverage = *analysis->groups.answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	if (analysis->times.answer.coverage)
		caveat_list_merge(&caveats, analysis->times.answer.coverage);
	add_own_caveats(&caveats, analysis);
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

int suspect_rows_write(const struct straggler_analysis *analysis, enum format format)
{
	struct view view = {0};
	if (analysis->by_gpu)
		view_add(&view, gpu_fields, ARRAY_LENGTH(gpu_fields));
	else
		view_add(&view, rank_fields, ARRAY_LENGTH(rank_fields));
	for (int i = 0; i < OF_COLUMN_COUNT; i++)
		if (has_column(analysis, i))
			view_add_extra(&view, verdict_columns[i]);
	view_start(&view, format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0;
	     status == STATUS_OK && i < analysis->suspects.count && i < analysis->limit; i++)
		status = write_row(&view, analysis, &analysis->suspects.items[i]);
	remark_on_rows(&view.output, analysis);
	if (status == STATUS_OK)
		status = finish(&view.output, analysis);
	output_release(&view.output);
	return status;
}
