/* Implements `kprofctl clear`, which deletes whole sources. */
#include "proto/util/array.h"
#include "tools/kprofctl/client/answer.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

enum {
	FLAG_ALL
};

static const struct flag flags[] = {
	[FLAG_ALL] = {"all", NULL, "everything that you may see; needed if there is no filter"},
};

static const struct output_column columns[] = {
	{"sources", .type = CELL_COUNT},
	{"records", .type = CELL_COUNT},
};

static int show(const struct invocation *invocation, const struct answer *answer)
{
	uint64_t sources = 0;
	uint64_t records = 0;
	for (size_t i = 0; i < answer->count; i++) {
		const Kprof__Cleared *cleared = answer->replies[i]->cleared;
		sources += cleared ? cleared->sources : 0;
		records += cleared ? cleared->records : 0;
	}

	struct output output;
	output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	if (invocation->format != FORMAT_TABLE)
		output_row(&output, (struct cell[]){cell_number(sources), cell_number(records)});
	output_remark(&output, "Cleared %s of %s.", units_counted(records, "record").text,
		      units_counted(sources, "source").text);
	int status = output_finish_briefly(&output, answer->coverage);
	output_release(&output);
	if (sources == 0)
		report_note("no source matches; 'kprofctl status' lists them");
	return status;
}

static int run(const struct invocation *invocation)
{
	bool all = invocation_flag(invocation, FLAG_ALL);
	if (!all && invocation->filters.count == 0)
		return report_usage("clear needs a filter such as --job, or --all for everything");
	if (all && invocation->filters.count > 0)
		return report_usage("clear takes either filters or --all, not both");

	Kprof__ClearRequest clear = KPROF__CLEAR_REQUEST__INIT;
	clear.has_all = clear.all = all;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_CLEAR;
	request.clear = &clear;

	struct answer answer;
	int status = answer_ask(invocation, SESSION_CHANGE, &request, &answer);
	if (status == STATUS_OK)
		status = show(invocation, &answer);
	answer_release(&answer);
	return status;
}

const struct command clear_command = {
	.name = "clear",
	.summary = "delete sources, with their records and statistics",
	.description =
		"Deletes whole sources permanently. To see which ones first, run\n"
		"'kprofctl status' with the same filters. Unlike status, clear takes the id of a\n"
		"Slurm array for only the task that has it.\n",
	.examples = "  kprofctl clear --job 4812\n"
		    "  kprofctl clear --db kprof.db --all\n",
	.takes_format = true,
	.filters = FILTERS_OF_SOURCES,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
