/* Turns the suspects into rows, sentences that explain them, and caveats. */
#include "tools/kprofctl/analysis/stragglers/suspect_rows.h"

#include <math.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/analysis/stragglers/measures/window_totals.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/wording.h"
#include "tools/kprofctl/client/unknown_class.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/view.h"

/* This many flagged GPUs, patterns and jobs that are seen in part get a sentence each. */
#define EXPLAINED 5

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
	OF_STEP_RATIO,
	OF_JOBS,
	OF_SLOW_JOBS,
	OF_SHARED,
	OF_CAUSE,
	OF_TITLE,
	OF_REASON,
	OF_PATTERN,
	OF_WITHHELD,
	OF_PEERS,
	OF_STEPS,
	OF_SLOW_STEPS,
	OF_SINCE,
	OF_UNTIL,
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
	[OF_STEP_RATIO] = OPTIONAL_COLUMN("step_ratio", "VS PEERS", CELL_RATIO, 1),
	[OF_JOBS] = OPTIONAL_COLUMN("jobs", "JOBS", CELL_COUNT, 3),
	[OF_SLOW_JOBS] = OPTIONAL_COLUMN("slow_jobs", "SLOW IN", CELL_COUNT, 3),
	[OF_SHARED] = OPTIONAL_COLUMN("shared_kernels", NULL, CELL_COUNT, 0),
	[OF_CAUSE] = {"cause", .type = CELL_TEXT},
	[OF_TITLE] = {NULL, "FLAGGED", .type = CELL_TEXT, .even_if_empty = true},
	[OF_REASON] = {"reason", .type = CELL_TEXT},
	[OF_PATTERN] = {"pattern", .type = CELL_TEXT},
	[OF_WITHHELD] = {"withheld", .type = CELL_BOOLEAN},
	[OF_PEERS] = {"peers", .type = CELL_COUNT},
	[OF_STEPS] = {"steps", .type = CELL_COUNT},
	[OF_SLOW_STEPS] = {"slow_steps_percent", .type = CELL_PERCENT},
	[OF_SINCE] = {"since", .type = CELL_INSTANT},
	[OF_UNTIL] = {"until", .type = CELL_INSTANT},
};

static bool has_column(const struct stragglers *found, enum verdict_column column)
{
	if (column == OF_JOBS || column == OF_SLOW_JOBS)
		return found->options.by_gpu;
	bool of_ranks = (column >= OF_KERNELS && column <= OF_STEP_RATIO) || column >= OF_PATTERN;
	return !of_ranks || !found->options.by_gpu;
}

static bool is_slower(const struct stragglers *found, const struct suspect *suspect)
{
	double by_steps = suspect->verdict.step_ratio;
	return (isnan(by_steps) ? suspect->slowdown : by_steps) > 1 + found->options.threshold;
}

static const char *describe_unflagged(const struct stragglers *found, const struct suspect *suspect)
{
	const struct verdict *verdict = &suspect->verdict;
	if (isnan(suspect->slowdown))
		return "it has no peer to be compared with";
	if (verdict->pattern == PATTERN_GROUP || verdict->other_work)
		return "it has more work than other ranks, which is no fault";
	if (!is_slower(found, suspect))
		return NULL;
	if (found->options.by_gpu)
		return "slower, but not clearly and across jobs";
	return isnan(verdict->step_ratio) ? "slower, but within the spread of the ranks"
					  : "slower, but not clearly and in most steps";
}

/* Returns the text of the `reason` column, which may live in `out`, or NULL if there is none. */
static const char *describe_reason(struct buffer *out, const struct stragglers *found,
				   const struct suspect *suspect)
{
	const struct verdict *verdict = &suspect->verdict;
	if (verdict->withheld) {
		text_append_format(out, "no verdict: it looks slow, but %s", verdict->withheld);
		return text_finish(out);
	}
	if (!verdict->causes)
		return describe_unflagged(found, suspect);
	wording_causes(out, verdict);
	if (found->options.by_gpu)
		text_append_format(out, ", in %s of %s", units_count(suspect->slow_jobs).text,
				   units_counted(suspect->jobs, "job").text);
	if (suspect->wait_ratio < 1 - found->options.threshold && !verdict->since_ns &&
	    !verdict->until_ns)
		text_append_format(out, "; it waits %.0f%% less in collectives",
				   -percent_more(suspect->wait_ratio));
	return text_finish(out);
}

static const char *title_of(const struct verdict *verdict)
{
	if (verdict->causes)
		return cause_titles[verdict->main_cause];
	if (verdict->withheld)
		return "no: lacks data";
	return verdict->pattern == PATTERN_GROUP ? "no: more work" : NULL;
}

static struct cell instant_cell(uint64_t time_ns)
{
	return time_ns ? cell_number(time_ns) : (struct cell){0};
}

static int write_row(struct view *view, const struct stragglers *found,
		     const struct suspect *suspect)
{
	struct buffer reason = {0};
	const struct verdict *verdict = &suspect->verdict;
	bool flagged = verdict->causes;
	struct cell cells[OF_COLUMN_COUNT] = {
		[OF_SLOWDOWN] = cell_real(suspect->slowdown),
		[OF_FLAGGED] = cell_number(flagged),
		[OF_KERNELS] = cell_real(suspect->kernel_ratio),
		[OF_GAPS] = cell_real(suspect->gap_ratio),
		[OF_WAIT] = cell_real(suspect->wait_ratio),
		[OF_JOBS] = cell_number(suspect->jobs),
		[OF_SLOW_JOBS] = cell_number(suspect->slow_jobs),
		[OF_SHARED] = cell_number(suspect->shared_kernels),
		[OF_CAUSE] = cell_text(flagged ? cause_names[verdict->main_cause] : NULL),
		[OF_TITLE] = cell_text(title_of(verdict)),
		[OF_REASON] = cell_text(describe_reason(&reason, found, suspect)),
		[OF_STEP_RATIO] = cell_real(verdict->step_ratio),
		[OF_PATTERN] = cell_text(pattern_names[verdict->pattern]),
		[OF_WITHHELD] = cell_number(verdict->withheld != NULL),
		[OF_PEERS] = cell_number(verdict->peers),
		[OF_STEPS] = cell_number(verdict->steps),
		[OF_SLOW_STEPS] = cell_real(100 * verdict->slow_share),
		[OF_SINCE] = instant_cell(verdict->since_ns),
		[OF_UNTIL] = instant_cell(verdict->until_ns),
	};
	struct cell shown[OF_COLUMN_COUNT];
	for (int i = 0, count = 0; i < OF_COLUMN_COUNT; i++)
		if (has_column(found, i))
			shown[count++] = cells[i];

	const Kprof__Group *group = suspect->group;
	struct row row = {.extra = shown};
	row_set_device(&row, group->gpu);
	row.cells[FIELD_HOST] = cell_text(group->host);
	row.cells[FIELD_RANK] = CELL_OF(group, rank);
	/* A GPU with no UUID is known only within its job. */
	if (!found->options.by_gpu || !group->gpu->uuid)
		row_set_job(&row, job_of_group(group));
	int status = reason.failed ? report_no_memory() : view_row(view, &row);
	buffer_release(&reason);
	return status;
}

static void append_of_job(struct buffer *out, struct job job)
{
	if (job.name) {
		text_append(out, " of job ");
		job_format(out, job);
	}
}

static const char *describe_who(struct buffer *out, const struct stragglers *found,
				const struct suspect *suspect)
{
	const Kprof__Group *group = suspect->group;
	if (!found->options.by_gpu)
		text_append_format(out, "Rank %u", group->rank);
	else if (group->gpu->uuid)
		text_append(out, group->gpu->uuid);
	else
		text_append_format(out, "GPU %u", group->gpu->index);
	if (!found->options.by_gpu || !group->gpu->uuid)
		append_of_job(out, job_of_group(group));
	if (group->host)
		text_append_format(out, " on %s", group->host);
	return text_finish(out);
}

static void explain(struct output *output, const struct stragglers *found,
		    const struct suspect *suspect)
{
	struct buffer who = {0};
	struct buffer reason = {0};
	output_remark(output, "%s: %s.", describe_who(&who, found, suspect),
		      describe_reason(&reason, found, suspect));
	buffer_release(&who);
	buffer_release(&reason);
}

/* Names the rank that waits least. Even if it is not flagged, it is where to look first. */
static void remark_on_waiting(struct output *output, const struct stragglers *found)
{
	const struct suspect *least = NULL;
	for (size_t i = 0; i < found->suspect_count; i++)
		if (found->suspects[i].wait_ratio <
		    (least ? least->wait_ratio : TOTALS_LATE_WAIT_RATIO))
			least = &found->suspects[i];
	if (!least || least->verdict.causes)
		return;
	struct buffer who = {0};
	output_remark(output, "%s waits least in collectives.", describe_who(&who, found, least));
	buffer_release(&who);
}

/* Flagged ranks have their own sentences, so their pattern adds only what they cost. */
static void remark_on_patterns(struct output *output, const struct stragglers *found)
{
	bool one_job = true;
	for (size_t i = 1; i < found->suspect_count; i++)
		one_job &= !members_compare_jobs(found->suspects[i].group, found->suspects->group);
	for (size_t i = 0; i < found->pattern_count && i < EXPLAINED; i++) {
		const struct pattern *pattern = &found->patterns[i];
		struct buffer text = {0};
		if (!one_job && pattern->job.name) {
			text_append(&text, "Job ");
			job_format(&text, pattern->job);
			text_append(&text, ": ");
		}
		if (pattern->kind == PATTERN_RANK) {
			text_append(&text, "The others wait for ");
			wording_ranks(&text, pattern->ranks, pattern->rank_count);
			text_append_format(&text, ". %s", pattern->evidence + pattern->cost_offset);
		} else {
			text_append(&text, pattern->evidence);
		}
		output_remark(output, "%s %s", text_finish(&text), pattern->advice);
		buffer_release(&text);
	}
	if (found->pattern_count > EXPLAINED)
		output_remark(output, "There are %zu more patterns: choose a job with --job.",
			      found->pattern_count - EXPLAINED);
}

static void remark_on_rows(struct output *output, const struct stragglers *found)
{
	size_t flagged = 0, compared = 0, unclear = 0;
	bool by_steps = false, lacked_shapes = false;
	for (size_t i = 0; i < found->suspect_count; i++) {
		const struct suspect *suspect = &found->suspects[i];
		const struct verdict *verdict = &suspect->verdict;
		if (verdict->causes && flagged++ < EXPLAINED)
			explain(output, found, suspect);
		compared += !isnan(suspect->slowdown);
		unclear += !verdict->causes && !verdict->withheld && !verdict->pattern &&
			   !verdict->other_work && is_slower(found, suspect);
		by_steps |= isfinite(verdict->step_ratio);
		lacked_shapes |= verdict->causes && verdict->lacked_shapes;
	}
	if (lacked_shapes)
		output_remark(output, "The shapes of kernels are only in a node's records, so "
				      "larger inputs were not ruled out.");
	remark_on_patterns(output, found);
	if (found->pattern_count == 0 || !by_steps)
		remark_on_waiting(output, found);
	const char *noun = found->options.by_gpu ? "GPU" : "rank";
	if (compared)
		output_remark(output, "Total: %s of %s flagged. Ratios are to the median %s%s.",
			      units_count(flagged).text, units_counted(compared, noun).text, noun,
			      by_steps ? ", and VS PEERS to those with the same work, by step"
				       : "");
	bool rotates = false;
	for (size_t i = 0; i < found->pattern_count; i++)
		rotates |= found->patterns[i].kind == PATTERN_ROTATING;
	if (unclear && !rotates)
		output_remark(output, "Over %g%% slower, but not clearly apart from the rest: %s.",
			      100 * found->options.threshold, units_counted(unclear, noun).text);
	output_remark_on_rest(output, found->suspect_count);
}

static void append_pattern(struct buffer *out, const struct pattern *pattern)
{
	static const struct output_column columns[] = {
		{"pattern", .type = CELL_TEXT},     {"ranks", .type = CELL_DIMENSIONS},
		{"job", .type = CELL_TEXT},         {"namespace", .type = CELL_TEXT},
		{"lost_ns", .type = CELL_DURATION}, {"lost_percent", .type = CELL_PERCENT},
		{"step_ns", .type = CELL_DURATION}, {"lost_per_step_ns", .type = CELL_DURATION},
		{"since", .type = CELL_INSTANT},    {"until", .type = CELL_INSTANT},
		{"evidence", .type = CELL_TEXT},    {"advice", .type = CELL_TEXT},
	};
	bool by_steps = isfinite(pattern->step_ns);
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_text(pattern_names[pattern->kind]),
		cell_list(pattern->ranks, pattern->rank_count),
		cell_text(pattern->job.name),
		cell_text(pattern->job.namespace),
		cell_number((uint64_t)llround(pattern->lost_ns)),
		cell_real(pattern->lost_percent),
		by_steps ? cell_number((uint64_t)llround(pattern->step_ns)) : (struct cell){0},
		by_steps ? cell_number((uint64_t)llround(pattern->lost_per_step_ns))
			 : (struct cell){0},
		instant_cell(pattern->since_ns),
		instant_cell(pattern->until_ns),
		cell_text(pattern->evidence),
		cell_text(pattern->advice),
	};
	json_append_object(out, columns, cells, ARRAY_LENGTH(columns));
}

static int write_summary(struct output *output, const struct stragglers *found)
{
	static const struct output_column columns[] = {
		{"patterns", .type = CELL_JSON},
		{"lost_ns", .type = CELL_DURATION},
		{"lacked_shapes", .type = CELL_BOOLEAN},
	};
	struct buffer list = {0};
	double lost_ns = 0;
	bool lacked_shapes = false;
	text_append(&list, "[");
	for (size_t i = 0; i < found->pattern_count; i++) {
		text_append(&list, i ? ", " : "");
		append_pattern(&list, &found->patterns[i]);
		lost_ns += found->patterns[i].lost_ns;
	}
	text_append(&list, "]");
	for (size_t i = 0; i < found->suspect_count; i++)
		lacked_shapes |= found->suspects[i].verdict.causes &&
				 found->suspects[i].verdict.lacked_shapes;
	const struct cell cells[] = {
		cell_text(text_finish(&list)),
		found->options.by_gpu ? (struct cell){0} : cell_number((uint64_t)llround(lost_ns)),
		cell_number(lacked_shapes),
	};
	output_object(output, "summary", columns, cells, ARRAY_LENGTH(columns));
	int status = list.failed ? report_no_memory() : STATUS_OK;
	buffer_release(&list);
	return status;
}

static void set_count(Kprof__Caveat *caveat, uint64_t count)
{
	if (caveat) {
		caveat->has_count = true;
		caveat->count = count;
	}
}

static void add_data_caveats(struct caveat_list *caveats, const struct stragglers *found)
{
	for (size_t i = 0; i < found->partial_job_count && i < EXPLAINED; i++) {
		const struct partial_job *job = &found->partial_jobs[i];
		source_warn_of_some_ranks(caveats, job->job, job->seen_ranks, job->ranks,
					  job->is_exact, found->coverage->fleet);
	}
	if (found->partial_job_count > EXPLAINED)
		caveat_list_add(caveats, "some_ranks", "%zu more jobs are seen only in part.",
				found->partial_job_count - EXPLAINED);
	uint64_t withheld = 0;
	for (size_t i = 0; i < found->suspect_count; i++)
		withheld += found->suspects[i].verdict.withheld != NULL;
	if (withheld)
		set_count(
			caveat_list_add(
				caveats, "verdict_withheld",
				"There is no verdict on %s that late, dropped or paused data may make look slow.",
				units_counted(withheld, "rank").text),
			withheld);
}

static void add_own_caveats(struct caveat_list *caveats, const struct stragglers *found)
{
	bool unjudged =
		found->suspect_count && isnan(found->suspects[found->suspect_count - 1].slowdown);
	if (found->unplaced_records && found->options.by_gpu)
		caveat_list_add(caveats, "no_gpu", "Kernels with no GPU were left out.");
	if (found->unplaced_records && !found->options.by_gpu)
		caveat_list_add(
			caveats, "no_rank",
			"Processes with no rank were left out: set KPROF_RANK, or try --by gpu.");
	if (unjudged && found->options.by_gpu)
		caveat_list_add(
			caveats, "no_peer",
			"A GPU cannot be judged unless another of its model did the same work.");
	if (unjudged && !found->options.by_gpu)
		caveat_list_add(
			caveats, "no_peer",
			"A rank cannot be judged "
			"unless the filters select another of its job with the same kernels.");
	/* A collective's time is waiting, so taking it for compute hides the slow member. */
	if (found->suspect_count && !isnan(found->suspects[0].slowdown))
		class_times_warn(caveats, &found->class_times, "counts as compute");
	if (found->mixed_models)
		caveat_list_add(caveats, "gpu_models_differ",
				"The ranks of a job ran on different GPU models.");
	if (!found->options.by_gpu && coverage_has_losses(found->coverage))
		caveat_list_add(caveats, "losses_look_slow",
				"Records that were lost look like gaps, and so like a slow host.");
}

static int finish(struct output *output, const struct stragglers *found)
{
	Kprof__Coverage coverage = *found->coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	if (!found->options.by_gpu)
		caveat_list_merge(&caveats, found->busy_coverage);
	add_own_caveats(&caveats, found);
	add_data_caveats(&caveats, found);
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

int suspect_rows_write(const struct stragglers *found, uint64_t limit, enum format format)
{
	struct view view = {0};
	if (found->options.by_gpu)
		view_add(&view, gpu_fields, ARRAY_LENGTH(gpu_fields));
	else
		view_add(&view, rank_fields, ARRAY_LENGTH(rank_fields));
	for (int i = 0; i < OF_COLUMN_COUNT; i++)
		if (has_column(found, i))
			view_add_extra(&view, verdict_columns[i]);
	view_start(&view, format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < found->suspect_count && i < limit; i++)
		status = write_row(&view, found, &found->suspects[i]);
	remark_on_rows(&view.output, found);
	if (status == STATUS_OK)
		status = write_summary(&view.output, found);
	if (status == STATUS_OK)
		status = finish(&view.output, found);
	output_release(&view.output);
	return status;
}
