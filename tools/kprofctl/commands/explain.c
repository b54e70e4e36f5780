/* Implements `kprofctl explain`, which says in one screen what costs a job its GPU time. */
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/explanation_text.h"
#include "tools/kprofctl/analysis/jobs/job_cells.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"

#define TABLE_FINDINGS 3

enum {
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_LIMIT] = {"limit", "N", "at most N findings, or all (default: all, but 3 as text)"},
};

enum summary_column {
	/* Each enum job_column comes first. */
	SUMMARY_GPU_NAME = JOB_COLUMN_COUNT,
	SUMMARY_STEPS,
	/* The four parts of a step follow. */
	SUMMARY_PARTS,
	SUMMARY_OTHER_JOBS = SUMMARY_PARTS + STEP_IDLE + 1,
	SUMMARY_DESCRIPTION,
	SUMMARY_VERDICT,
	SUMMARY_COLUMN_COUNT
};

struct explain_answer {
	struct job_list list;
	/* The explanation has no job if the list is empty. */
	struct explanation explanation;
	struct job_cells job;
	struct buffer description;
};

static const char *verdict_of(const struct explanation *explanation)
{
	if (!explanation->job)
		return "No job was found, so there is nothing to judge.";
	return explanation->count ? (const char *)explanation->findings[0].title.data
				  : explanation->verdict;
}

static void write_summary(struct output *output, const struct explain_answer *answer)
{
	struct output_column columns[SUMMARY_COLUMN_COUNT] = {
		[SUMMARY_GPU_NAME] = {"gpu_name", .type = CELL_TEXT},
		[SUMMARY_STEPS] = {"steps", .type = CELL_COUNT},
		[SUMMARY_OTHER_JOBS] = {"other_jobs", .type = CELL_COUNT},
		[SUMMARY_DESCRIPTION] = {"description", .type = CELL_TEXT},
		[SUMMARY_VERDICT] = {"verdict", .type = CELL_TEXT},
	};
	memcpy(columns, job_columns, sizeof(job_columns));
	const struct listed_job *job = answer->explanation.job;
	struct mean_step step = job ? steps_mean(&job->steps) : (struct mean_step){0};
	struct cell cells[SUMMARY_COLUMN_COUNT] = {
		[SUMMARY_GPU_NAME] = cell_text(job ? job->gpu_name : NULL),
		[SUMMARY_STEPS] = cell_number(step.count),
		[SUMMARY_OTHER_JOBS] = cell_number(job ? answer->list.count - 1 : 0),
		[SUMMARY_DESCRIPTION] = cell_text((const char *)answer->description.data),
		[SUMMARY_VERDICT] = cell_text(verdict_of(&answer->explanation)),
	};
	memcpy(cells, answer->job.cells, sizeof(answer->job.cells));
	if (answer->explanation.gpu_ns)
		cells[JOB_GPU_TIME] = cell_number(answer->explanation.gpu_ns);
	for (int part = STEP_COMPUTE; part <= STEP_IDLE; part++) {
		columns[SUMMARY_PARTS + part] = (struct output_column){
			part == STEP_IDLE ? "idle_per_step_ns" : step_metric_name(part),
			.type = CELL_DURATION};
		if (step.count)
			cells[SUMMARY_PARTS + part] = cell_number(step.parts[part]);
	}
	output_object(output, "summary", columns, cells, SUMMARY_COLUMN_COUNT);
}

static void write_text(struct output *output, const struct explain_answer *answer, uint64_t limit)
{
	const struct explanation *explanation = &answer->explanation;
	if (explanation->job)
		output_verdict(output, "%s", (const char *)answer->description.data);
	if (explanation->count == 0)
		output_verdict(output, "%s", verdict_of(explanation));
	for (size_t i = 0; i < explanation->count && i < limit; i++) {
		char lead[24];
		snprintf(lead, sizeof(lead), "%zu.", i + 1);
		finding_write(output, explanation, i, lead);
		output_remark(output, "%s", "");
	}
	if (explanation->count > limit)
		output_remark(output, "Not shown: %s; --limit all has them.",
			      units_counted(explanation->count - limit, "smaller finding").text);
	if (answer->list.count > 1)
		output_remark(
			output,
			"Of %s, this is the largest that still runs, or else the latest. 'kprofctl jobs' "
			"lists them, and --job chooses one.",
			units_counted(answer->list.count, "job").text);
}

static int write_rows(struct output *output, const struct explain_answer *answer, uint64_t limit)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < answer->explanation.count && i < limit; i++) {
		struct cell cells[1 + FINDING_COLUMN_COUNT] = {answer->job.cells[JOB_NAME]};
		finding_cells(&answer->explanation, i, &cells[1]);
		status = output_row(output, cells);
	}
	return status;
}

static int show(const struct invocation *invocation, struct explain_answer *answer, uint64_t limit)
{
	const struct explanation *explanation = &answer->explanation;
	if (explanation->job) {
		explanation_describe_job(&answer->description, &answer->list, explanation->job);
		if (explanation->notes.length)
			text_append_format(&answer->description, " %s",
					   (const char *)explanation->notes.data);
		text_finish(&answer->description);
		if (answer->description.failed)
			return report_no_memory();
	}
	struct output_column columns[1 + FINDING_COLUMN_COUNT] = {job_columns[JOB_NAME]};
	memcpy(&columns[1], finding_columns, sizeof(finding_columns));
	struct output output;
	output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	int status = STATUS_OK;
	if (invocation->format == FORMAT_TABLE)
		write_text(&output, answer, limit);
	else
		status = write_rows(&output, answer, limit);
	write_summary(&output, answer);
	if (status == STATUS_OK)
		status = output_finish(&output, explanation->job ? &explanation->coverage
								 : &answer->list.coverage);
	output_release(&output);
	if (!explanation->job)
		no_match_hint(&answer->list.filters, &answer->list.coverage);
	return status;
}

static int run(const struct invocation *invocation)
{
	uint64_t limit = invocation->format == FORMAT_TABLE ? TABLE_FINDINGS : UINT64_MAX;
	struct session session;
	int status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_ANALYSE, &session);
	if (status != STATUS_OK)
		return status;

	struct explain_answer answer = {0};
	status = job_list_fetch(&session, &invocation->filters, &answer.list);
	const struct listed_job *job = explanation_choose_job(&answer.list);
	if (status == STATUS_OK && job)
		status = explanation_make(&session, invocation, &answer.list, job,
					  &answer.explanation);
	status = session_close(&session, status);
	if (status == STATUS_OK && job)
		status = job_cells_fill(job, &answer.job);
	if (status == STATUS_OK)
		status = show(invocation, &answer, limit);
	buffer_release(&answer.description);
	job_cells_release(&answer.job);
	explanation_release(&answer.explanation);
	job_list_release(&answer.list);
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.summary = "what costs a job its GPU time, and what to try: start here",
	.description =
		"Shows what a job ran on, its step time, and what stands out: a hang, a\n"
		"straggler, a slowdown, idle time, communication, copies or a dominant kernel.\n"
		"Findings are ranked by the GPU time that each costs, and no time counts twice.\n"
		"Of several jobs, it explains the largest that still runs, or else the latest.\n",
	.examples = "  kprofctl explain\n"
		    "  kprofctl explain --job 4812 --since 2d\n"
		    "  kprofctl explain --fleet --job 4812\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
