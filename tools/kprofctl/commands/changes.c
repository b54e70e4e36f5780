/* Implements `kprofctl changes`, which lists when the step time of a job changed, and why. */
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/changes/level_shifts.h"
#include "tools/kprofctl/analysis/changes/step_changes.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/fields.h"
#include "tools/kprofctl/views/no_match.h"

enum {
	FLAG_THRESHOLD,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_THRESHOLD] = {"threshold", "P%", "a smaller change counts as none (default: 10%)"},
	[FLAG_LIMIT] = {"limit", "N", "at most N rows, or all (the default)"},
};

static const struct output_column columns[] = {
	{"time", "TIME", .type = CELL_MINUTE},
	{"job", "JOB", .type = CELL_TEXT},
	{"namespace", "NAMESPACE", .type = CELL_TEXT, .only_if_varied = true},
	{"array_job", .type = CELL_TEXT},
	{"array_task", "TASK", .type = CELL_NUMBER, .dispensable = 2},
	{"host", "HOST", .type = CELL_TEXT, .dispensable = 2},
	{"pid", "PID", .type = CELL_NUMBER, .dispensable = 1},
	{"before_ns", "BEFORE", .type = CELL_DURATION},
	{"after_ns", "AFTER", .type = CELL_DURATION},
	{"ratio", "RATIO", .type = CELL_RATIO, .dispensable = 1},
	{"cause", "CAUSE", .type = CELL_TEXT},
	{"rank", "RANK", .type = CELL_NUMBER},
	{"reason", .type = CELL_TEXT},
	{"command", .type = CELL_TEXT},
};

static int write_row(struct output *output, const struct invocation *invocation,
		     const struct step_change *change)
{
	const Kprof__Group *whose = change->whose;
	struct row job = {0};
	row_set_job(&job, job_of_group(whose));
	struct buffer command = {0};
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(change->time_ns),
		job.cells[FIELD_JOB],
		job.cells[FIELD_NAMESPACE],
		job.cells[FIELD_ARRAY_JOB],
		job.cells[FIELD_ARRAY_TASK],
		cell_text(whose->host),
		CELL_OF(whose, pid),
		cell_number((uint64_t)llround(change->before_ns)),
		cell_number((uint64_t)llround(change->after_ns)),
		cell_real(change->after_ns / change->before_ns),
		cell_text(change->cause.name),
		CELL_OF(&change->cause, rank),
		cell_text((const char *)change->cause.reason.data),
		cell_text(step_change_command(&command, invocation, change)),
	};
	int status = command.failed ? report_no_memory() : output_row(output, cells);
	buffer_release(&command);
	return status;
}

static void remark_on_largest(struct output *output, const struct invocation *invocation,
			      const struct step_changes *changes)
{
	const struct step_change *largest = changes->items;
	for (const struct step_change *each = largest; each < changes->items + changes->count;
	     each++)
		if (each->after_ns / each->before_ns > largest->after_ns / largest->before_ns)
			largest = each;
	output_remark(output, "%s %s: %s", changes->count > 1 ? "The worst, at" : "At",
		      units_local(largest->time_ns, "%H:%M", 0).text,
		      (const char *)largest->cause.reason.data);
	/* A remark is wrapped, and a command must stay on one line to be pasted. */
	struct buffer command = {0}, line = {0};
	escape_visible(&line, step_change_command(&command, invocation, largest));
	text_append(&line, "\n");
	output_drawing(output, &line);
	buffer_release(&line);
	buffer_release(&command);
}

static void remark(struct output *output, const struct invocation *invocation,
		   const struct step_changes *changes, double percent)
{
	size_t judged = changes->jobs - changes->short_jobs;
	if (changes->count)
		remark_on_largest(output, invocation, changes);
	else if (judged)
		output_remark(output, "No lasting change of %g%% or more in the steps of %s.",
			      percent, units_counted(judged, "job").text);
	else if (!changes->jobs)
		output_remark(output, "No steps were found, so there is nothing to judge.");
	if (changes->short_jobs)
		output_remark(output, "Not judged: %s with steps in %d minutes or fewer.",
			      units_counted(changes->short_jobs, "job").text,
			      2 * LEVEL_SHIFT_LASTING_POINTS);
}

static int finish(struct output *output, const struct step_changes *changes, unsigned ignored)
{
	Kprof__Coverage coverage = *changes->minutes.answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	filter_keys_note_ignored(ignored, "A step holds all of a GPU's work", &caveats);
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

static int show(const struct invocation *invocation, const struct step_changes *changes,
		double percent, uint64_t limit, unsigned ignored)
{
	static const struct output_column summary_columns[] = {
		{"jobs", .type = CELL_COUNT},
		{"short_jobs", .type = CELL_COUNT},
		{"threshold_percent", .type = CELL_PERCENT},
	};
	const struct cell summary[] = {cell_number(changes->jobs), cell_number(changes->short_jobs),
				       cell_real(percent)};
	struct output output;
	output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < changes->count && i < limit; i++)
		status = write_row(&output, invocation, &changes->items[i]);
	remark(&output, invocation, changes, percent);
	output_remark_on_rest(&output, changes->count);
	output_object(&output, "summary", summary_columns, summary, ARRAY_LENGTH(summary));
	if (status == STATUS_OK)
		status = finish(&output, changes, ignored);
	output_release(&output);
	return status;
}

static int run(const struct invocation *invocation)
{
	double percent = STEP_CHANGES_DEFAULT_PERCENT;
	uint64_t limit = UINT64_MAX;
	struct session session;
	int status = invocation_percent(invocation, FLAG_THRESHOLD, &percent);
	if (status == STATUS_OK && percent == 0)
		status = report_usage(
			"--threshold must be above 0%%, or all noise would be a change");
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_ANALYSE, &session);
	if (status != STATUS_OK)
		return status;

	/* A cause, and the command that shows it, must be of all the work of the steps. */
	unsigned ignored = filter_list_keys(&invocation->filters) & steps_ignored_filters();
	struct invocation of_steps = *invocation;
	of_steps.filters = (struct filter_list){0};
	struct step_changes changes = {0};
	status = filter_list_copy(&of_steps.filters, &invocation->filters, ignored);
	if (status == STATUS_OK)
		status =
			step_changes_find(&session, &of_steps.filters, 1 + percent / 100, &changes);
	status = session_close(&session, status);
	const Kprof__Coverage *coverage = changes.minutes.answer.coverage;
	if (status == STATUS_OK && coverage) {
		status = show(&of_steps, &changes, percent, limit, ignored);
		if (status == STATUS_OK && coverage->sources == 0)
			no_match_hint(&of_steps.filters, coverage);
	}
	step_changes_release(&changes);
	filter_list_release(&of_steps.filters);
	return status;
}

const struct command changes_command = {
	.name = "changes",
	.summary = "when a job's step time changed, why, and in which rank",
	.description =
		"Lists each jump of a job's step time that is large and lasts for ten minutes.\n"
		"One long step is no change, nor is gradual drift. CAUSE is gpu (all kernels),\n"
		"kernel (one of them), communication, work (other calls or shapes), or a cause of\n"
		"idle time. RANK is given if one rank made the change and the others waited.\n",
	.examples = "  kprofctl changes --since 24h\n"
		    "  kprofctl changes --job 4812 --threshold 5%\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
