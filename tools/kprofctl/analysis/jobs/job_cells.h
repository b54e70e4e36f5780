/* The fields of a job, as a row of `jobs` and the summary of `explain` have them. */
#pragma once

#include "tools/kprofctl/analysis/jobs/job_list.h"
#include "tools/kprofctl/output/cell.h"

enum job_column {
	JOB_NAME,
	JOB_SHOWN_NAME,
	JOB_NAMESPACE,
	JOB_ARRAY_JOB,
	JOB_ARRAY_TASK,
	JOB_USER,
	JOB_UID,
	JOB_PROGRAM,
	JOB_HOST,
	JOB_PID,
	JOB_HOSTS,
	JOB_GPUS,
	JOB_RANKS,
	JOB_GPU_TIME,
	JOB_GPU_HOURS,
	JOB_BUSY_PERCENT,
	JOB_IDLE,
	JOB_IDLE_HOURS,
	JOB_UNTRACED,
	JOB_STEP,
	JOB_STATE,
	JOB_REASON,
	JOB_FROM,
	JOB_TO,
	JOB_SELECT,
	JOB_COLUMN_COUNT
};

extern const struct output_column job_columns[JOB_COLUMN_COUNT];

/* The cells borrow from the job and from the two texts, which this owns. */
struct job_cells {
	struct cell cells[JOB_COLUMN_COUNT];
	struct buffer shown_name;
	struct buffer select;
};

/* The caller releases *cells, also after a failure. Returns an exit status, and prints any error.
 */
int job_cells_fill(const struct listed_job *job, struct job_cells *cells);
void job_cells_release(struct job_cells *cells);
