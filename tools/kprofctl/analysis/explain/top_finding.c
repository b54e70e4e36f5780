/* Explains a run as `kprofctl explain` would, and prints only the first finding. */
#include "tools/kprofctl/analysis/explain/top_finding.h"

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/explanation_text.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/report.h"

static void print(const struct invocation *invocation, const char *label,
		  const struct explanation *explanation, const struct filter_list *job)
{
	struct output output;
	output_start(&output, FORMAT_TABLE, stderr, finding_columns, FINDING_COLUMN_COUNT);
	output_remark(&output, "%s", "");
	if (explanation->count) {
		/* From here the whole explanation is the next step, and it has the other commands.
		 */
		struct buffer *command = &explanation->findings[0].command;
		buffer_clear(command);
		command_text_begin(command, invocation, "explain");
		command_text_add_filters(command, job, FILTER_BIT(FILTER_LABEL));
		command_text_add_flag(command, "label", label);
		if (*text_finish(command))
			finding_write(&output, explanation, 0, "Top finding:");
	} else {
		output_remark(&output, "%s", explanation->verdict);
	}
	output_finish(&output, NULL);
	output_release(&output);
}

void top_finding_print(const struct session *session, const struct invocation *invocation,
		       const char *label)
{
	struct filter_list filters = {0}, of_job = {0};
	struct job_list list = {0};
	struct explanation explanation = {0};
	struct buffer messages = {0};
	report_divert(&messages);
	int status = filter_list_add(&filters, FILTER_LABEL, label, 0);
	if (status == STATUS_OK)
		status = job_list_fetch(session, &filters, &list);
	const struct listed_job *job = status == STATUS_OK ? explanation_choose_job(&list) : NULL;
	if (job && list.count > 1)
		status = listed_job_filters(job, NULL, &of_job);
	if (job && job->time.gpus && status == STATUS_OK &&
	    explanation_make(session, invocation, &list, job, &explanation) == STATUS_OK)
		print(invocation, label, &explanation, &of_job);
	report_divert(NULL);
	buffer_release(&messages);
	explanation_release(&explanation);
	job_list_release(&list);
	filter_list_release(&of_job);
	filter_list_release(&filters);
}
