/* Defines the columns of a job, and gives each its value. What is not known stays empty. */
#include "tools/kprofctl/analysis/jobs/job_cells.h"

#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/fields.h"

const struct output_column job_columns[JOB_COLUMN_COUNT] = {
	[JOB_NAME] = {"job", .type = CELL_TEXT},
	[JOB_SHOWN_NAME] = {NULL, "JOB", CELL_TEXT, .readable_width = 16},
	[JOB_NAMESPACE] = {"namespace", "NAMESPACE", CELL_TEXT, .only_if_varied = true},
	[JOB_ARRAY_JOB] = {"array_job", .type = CELL_TEXT},
	[JOB_ARRAY_TASK] = {"array_task", .type = CELL_NUMBER},
	[JOB_USER] = {"user", "USER", .type = CELL_TEXT},
	[JOB_UID] = {"uid", .type = CELL_NUMBER},
	[JOB_PROGRAM] = {"program", .type = CELL_TEXT},
	[JOB_HOST] = {"host", .type = CELL_TEXT},
	[JOB_PID] = {"pid", .type = CELL_NUMBER},
	[JOB_HOSTS] = {"hosts", "HOSTS", CELL_COUNT, .dispensable = 4, .only_if_varied = true},
	[JOB_GPUS] = {"gpus", "GPUS", CELL_COUNT, .dispensable = 2},
	[JOB_RANKS] = {"ranks", .type = CELL_COUNT},
	[JOB_FROM] = {"from", "FROM", CELL_MINUTE, .dispensable = 5},
	[JOB_TO] = {"to", .type = CELL_INSTANT},
	[JOB_GPU_TIME] = {"gpu_ns", .type = CELL_DURATION},
	[JOB_GPU_HOURS] = {NULL, "GPU-H", .type = CELL_AMOUNT},
	[JOB_BUSY_PERCENT] = {"busy_percent", "%BUSY", .type = CELL_PERCENT},
	[JOB_IDLE] = {"idle_ns", .type = CELL_DURATION},
	[JOB_IDLE_HOURS] = {NULL, "IDLE-H", .type = CELL_AMOUNT},
	[JOB_UNTRACED] = {"untraced_ns", "UNTRACED", CELL_DURATION, .dispensable = 3,
			  .only_if_nonzero = true},
	[JOB_STEP] = {"step_ns", "STEP", CELL_DURATION, .dispensable = 1},
	[JOB_STATE] = {"state", "STATE", CELL_TEXT, .readable_width = 10},
	[JOB_REASON] = {"reason", "NOT TRACED", CELL_TEXT, .dispensable = 4},
	[JOB_SELECT] = {"select", .type = CELL_JSON},
};

static int write_select(struct buffer *out, const struct listed_job *job)
{
	struct filter_list filters = {0};
	int status = listed_job_filters(job, NULL, &filters);
	text_append(out, "{");
	for (size_t i = 0; i < filters.count; i++) {
		text_append_format(out, "%s\"%s\": ", i ? ", " : "", filters.items[i]->key);
		escape_json(out, filters.items[i]->value);
	}
	text_append(out, "}");
	filter_list_release(&filters);
	return status;
}

static void write_shown_name(struct buffer *out, const struct listed_job *job)
{
	struct job name = job->job;
	name.namespace = NULL;
	if (name.name)
		job_format(out, name);
	else if (job->source->has_pid && job->processes == 1)
		text_append_format(out, "%s, pid %u", job->program ?: "process", job->source->pid);
	else
		text_append_format(out, "%s, no job", job->program ?: "processes");
}

/* Hours are rounded to a thousandth, so that a short job does not widen the column. */
static struct cell hours_of(uint64_t time_ns)
{
	return cell_real(round(1000 * (double)time_ns / (double)HOUR_NS) / 1000);
}

static void set_times(struct cell *cells, const struct gpu_time *time)
{
	cells[JOB_GPUS] = cell_number(time->gpus);
	cells[JOB_FROM] = cell_number(time->from_ns);
	cells[JOB_TO] = cell_number(time->to_ns);
	cells[JOB_GPU_TIME] = cell_number(time->wall_ns);
	cells[JOB_GPU_HOURS] = hours_of(time->wall_ns);
	cells[JOB_UNTRACED] = cell_number(time->untraced_ns);
	if (time->untraced_ns == time->wall_ns)
		return;
	cells[JOB_BUSY_PERCENT] = cell_real(100 * (double)gpu_time_busy_ns(time) /
					    (double)(time->wall_ns - time->untraced_ns));
	cells[JOB_IDLE] = cell_number(time->idle_ns);
	cells[JOB_IDLE_HOURS] = hours_of(time->idle_ns);
}

int job_cells_fill(const struct listed_job *job, struct job_cells *filled)
{
	struct row row = {0};
	row_set_job(&row, job->job);
	if (job->source->has_uid)
		row_set_user(&row, job->source->uid);
	*filled = (struct job_cells){.cells = {
					     [JOB_NAME] = row.cells[FIELD_JOB],
					     [JOB_NAMESPACE] = row.cells[FIELD_NAMESPACE],
					     [JOB_ARRAY_JOB] = row.cells[FIELD_ARRAY_JOB],
					     [JOB_ARRAY_TASK] = row.cells[FIELD_ARRAY_TASK],
					     [JOB_USER] = row.cells[FIELD_USER],
					     [JOB_UID] = row.cells[FIELD_UID],
				     }};
	struct cell *cells = filled->cells;
	cells[JOB_PROGRAM] = cell_text(job->program);
	cells[JOB_HOST] = cell_text(job->host);
	cells[JOB_STATE] = cell_text(job->status ? job->status->state : NULL);
	cells[JOB_REASON] = cell_text(job->reason);
	if (!job->job.name && job->processes == 1)
		cells[JOB_PID] = CELL_OF(job->source, pid);
	if (job->hosts)
		cells[JOB_HOSTS] = cell_number(job->hosts);
	if (job->ranks)
		cells[JOB_RANKS] = cell_number(job->ranks);
	if (job->time.gpus)
		set_times(cells, &job->time);
	if (job->steps.count)
		cells[JOB_STEP] = cell_number(stats_average_ns(&job->steps));

	write_shown_name(&filled->shown_name, job);
	int status = write_select(&filled->select, job);
	cells[JOB_SHOWN_NAME] = cell_text(text_finish(&filled->shown_name));
	cells[JOB_SELECT] = cell_text(text_finish(&filled->select));
	return filled->shown_name.failed || filled->select.failed ? report_no_memory() : status;
}

void job_cells_release(struct job_cells *cells)
{
	buffer_release(&cells->shown_name);
	buffer_release(&cells->select);
}
