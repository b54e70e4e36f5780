/* Words a job and its findings. */
#include "tools/kprofctl/analysis/explain/explanation_text.h"

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/client/user_names.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/units.h"

#define INDENT "   "

const struct output_column finding_columns[FINDING_COLUMN_COUNT] = {
	[FINDING_NAME] = {"finding", "FINDING", CELL_TEXT, .readable_width = 13},
	[FINDING_LOST] = {"lost_ns", .type = CELL_DURATION},
	[FINDING_LOST_PERCENT] = {"lost_percent", "%LOST", .type = CELL_PERCENT},
	[FINDING_TITLE] = {"title", .type = CELL_TEXT},
	[FINDING_EVIDENCE] = {"evidence", .type = CELL_TEXT},
	[FINDING_ADVICE] = {"advice", .type = CELL_TEXT},
	[FINDING_COMMAND] = {"command", .type = CELL_TEXT},
	[FINDING_RANK] = {"rank", .type = CELL_NUMBER},
	[FINDING_TIME] = {"time", .type = CELL_INSTANT},
	[FINDING_KERNEL_ID] = {"kernel_id", .type = CELL_KERNEL_ID},
};

void finding_cells(const struct explanation *explanation, size_t index,
		   struct cell cells[FINDING_COLUMN_COUNT])
{
	const struct finding *finding = &explanation->findings[index];
	cells[FINDING_NAME] = cell_text(finding->name);
	cells[FINDING_LOST] = cell_number(finding->lost_ns);
	cells[FINDING_LOST_PERCENT] =
		cell_real(100 * (double)finding->lost_ns / (double)explanation->gpu_ns);
	cells[FINDING_TITLE] = cell_text((const char *)finding->title.data);
	cells[FINDING_EVIDENCE] = cell_text((const char *)finding->evidence.data);
	cells[FINDING_ADVICE] = cell_text((const char *)finding->advice.data);
	cells[FINDING_COMMAND] = cell_text((const char *)finding->command.data);
	cells[FINDING_RANK] = finding->rank;
	cells[FINDING_TIME] = finding->time;
	cells[FINDING_KERNEL_ID] = finding->kernel_id;
}

void finding_write(struct output *output, const struct explanation *explanation, size_t index,
		   const char *lead)
{
	struct cell cells[FINDING_COLUMN_COUNT];
	finding_cells(explanation, index, cells);
	const struct cell *percent = &cells[FINDING_LOST_PERCENT];
	if (percent->known && percent->real > 0)
		output_remark(output, "%s %s: %.*f%% of the GPU time (%s).", lead,
			      cells[FINDING_TITLE].text, percent->real < 1, percent->real,
			      units_duration(cells[FINDING_LOST].number).text);
	else
		output_remark(output, "%s %s.", lead, cells[FINDING_TITLE].text);
	output_remark(output, INDENT "%s", cells[FINDING_EVIDENCE].text);
	output_remark(output, INDENT "Try: %s", cells[FINDING_ADVICE].text);

	/* A remark is wrapped, and a command must stay on one line to be pasted. */
	struct buffer line = {0};
	text_append(&line, INDENT "More: ");
	escape_visible(&line, cells[FINDING_COMMAND].text);
	text_append(&line, "\n");
	output_drawing(output, &line);
	buffer_release(&line);
}

static void append_name(struct buffer *out, const struct listed_job *job)
{
	if (job->job.name) {
		text_append(out, "Job ");
		job_format(out, job->job);
	} else if (job->source->has_pid && job->processes == 1) {
		text_append_format(out, "Process %u", job->source->pid);
	} else {
		text_append(out, "The run");
	}
	if (job->source->imported)
		return;
	text_append_format(out, " (%s%s%s)", user_name(job->source->uid) ?: "",
			   job->program ? ", " : "", job->program ?: "");
}

static void append_place(struct buffer *out, const struct job_list *list,
			 const struct listed_job *job)
{
	const struct gpu_time *time = &job->time;
	bool has_window = filter_list_value(&list->filters, FILTER_SINCE) ||
			  filter_list_value(&list->filters, FILTER_UNTIL);
	text_append_format(out, " %s for %s%s on ",
			   listed_job_is_running(job) && !has_window ? "has been running" : "ran",
			   units_duration(time->to_ns - time->from_ns).text,
			   has_window ? " of this window" : "");
	if (job->gpu_name)
		text_append_format(out, "%zu x %s", time->gpus, job->gpu_name);
	else
		text_append(out, units_counted(time->gpus, "GPU").text);
	if (job->hosts > 1)
		text_append_format(out, " of %zu hosts", job->hosts);
	else if (job->host)
		text_append_format(out, " of host %s", job->host);
	if (job->ranks > 1 && job->ranks != time->gpus)
		text_append_format(out, ", as %zu ranks", job->ranks);
}

static void append_time(struct buffer *out, const struct job_list *list,
			const struct listed_job *job)
{
	const struct gpu_time *time = &job->time;
	struct mean_step step = steps_mean(&job->steps);
	if (step.count) {
		text_append_format(out,
				   " A step takes %s: ", units_duration(step.duration_ns).text);
	} else {
		text_append(out, caveats_contain(&list->coverage, "steps_pending")
					 ? " No step has been found yet."
					 : " No steady step was found.");
		text_append(out, " The time is ");
		step = (struct mean_step){.duration_ns = time->wall_ns - time->untraced_ns,
					  .parts = {time->compute_ns, time->communication_ns,
						    time->copy_ns, time->idle_ns}};
	}
	steps_append_parts(out, &step);
	text_append(out, ".");
}

void explanation_describe_job(struct buffer *out, const struct job_list *list,
			      const struct listed_job *job)
{
	append_name(out, job);
	if (job->time.gpus)
		append_place(out, list, job);
	else
		text_append(out, " has no record of a GPU");
	text_append(out, ".");
	if (job->time.wall_ns > job->time.untraced_ns)
		append_time(out, list, job);
	if (job->reason)
		text_append_format(out, " It is not traced in full: %s.", job->reason);
}
