/* Puts an explanation into words and cells, for `explain`, `jobs --findings` and `run`. */
#pragma once

#include "tools/kprofctl/analysis/explain/explanation.h"
#include "tools/kprofctl/output/output.h"

enum finding_column {
	FINDING_NAME,
	FINDING_LOST,
	FINDING_LOST_PERCENT,
	FINDING_TITLE,
	FINDING_EVIDENCE,
	FINDING_ADVICE,
	FINDING_COMMAND,
	FINDING_RANK,
	FINDING_TIME,
	FINDING_KERNEL_ID,
	FINDING_COLUMN_COUNT
};

extern const struct output_column finding_columns[FINDING_COLUMN_COUNT];

/* Fills the cells of the finding with that index. They borrow from the explanation. */
void finding_cells(const struct explanation *explanation, size_t index,
		   struct cell cells[FINDING_COLUMN_COUNT]);

/* Writes a finding as paragraphs under `lead`, such as "1.", in an output that is a table. */
void finding_write(struct output *output, const struct explanation *explanation, size_t index,
		   const char *lead);

/* Appends sentences on what the job ran on and for how long, and on where its time goes. */
void explanation_describe_job(struct buffer *out, const struct job_list *list,
			      const struct listed_job *job);
