/* Prints a row for each imported source, and adds up the totals and the coverage. */
#include "tools/kprofctl/import/summary.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/fields.h"

#define COUNT_COLUMN(key_, heading_, dispensable_)                                \
	{                                                                         \
		key_, heading_, CELL_COUNT, dispensable_, .only_if_nonzero = true \
	}

static const struct output_column own_columns[SUMMARY_COLUMN_COUNT] = {
	[SUMMARY_FILE] = {"file", "FILE", .type = CELL_TEXT},
	[SUMMARY_DROPPED] = COUNT_COLUMN("dropped", "DROPPED", 1),
	[SUMMARY_INVALID] = COUNT_COLUMN("invalid", "INVALID", 1),
	[SUMMARY_RESULT] = {"result", "RESULT", .type = CELL_TEXT},
	[SUMMARY_PASSED_OVER] = COUNT_COLUMN("passed_over", "PASSED OVER", 6),
};

static const char *const results[] = {
	[UPLOAD_NEW] = "imported",
	[UPLOAD_RESUMED] = "resumed",
	[UPLOAD_REPEAT] = "already stored",
};

/* In a narrow terminal the counts of launch calls go first, then memsets, then ranges. */
static unsigned dispensable_of(Kprof__Kind kind)
{
	static const unsigned above_copies[KIND_COUNT] = {
		[KPROF__KIND__KIND_RANGE] = 1,
		[KPROF__KIND__KIND_MEMSET] = 2,
		[KPROF__KIND__KIND_LAUNCH] = 3,
	};
	return 2 + above_copies[kind];
}

void summary_start(struct summary *summary, enum format format)
{
	*summary = (struct summary){.coverage = KPROF__COVERAGE__INIT};
	struct output_column *columns = summary->columns;
	memcpy(columns, own_columns, sizeof(own_columns));
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		struct output_column *column = &columns[SUMMARY_RECORDS + kind];
		*column = field_of_kind_count(kind);
		column->only_if_nonzero = !kind_is_in(kind, KINDS_BY_DEFAULT);
		column->dispensable = column->only_if_nonzero ? dispensable_of(kind) : 0;
	}
	columns[SUMMARY_JOB] = field_columns[FIELD_JOB];
	columns[SUMMARY_RANK] = field_columns[FIELD_RANK];
	columns[SUMMARY_HOST] = field_columns[FIELD_HOST];
	columns[SUMMARY_PID] = field_columns[FIELD_PID];
	columns[SUMMARY_RANK].dispensable = 1;
	columns[SUMMARY_HOST].dispensable = columns[SUMMARY_PID].dispensable = 6;
	columns[SUMMARY_HOST].only_if_varied = columns[SUMMARY_PID].only_if_varied = true;

	summary->coverage.losses = summary->losses;
	summary->coverage.n_losses = LOSS_CAUSE_COUNT;

	output_start(&summary->output, format, stdout, columns, SUMMARY_COLUMN_COUNT);
}

static void add_to_totals(struct summary *summary, const struct uploaded_source *source)
{
	Kprof__Coverage *coverage = &summary->coverage;
	coverage->sources++;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		summary->losses[cause] += source->losses[cause];
	if (source->from_ns != VALUE_UNKNOWN) {
		coverage->from_ns = MIN(coverage->has_from_ns ? coverage->from_ns : UINT64_MAX,
					source->from_ns);
		coverage->to_ns = MAX(coverage->to_ns, source->to_ns);
		coverage->has_from_ns = coverage->has_to_ns = true;
	}
	if (source->result == UPLOAD_REPEAT) {
		summary->repeats++;
		return;
	}
	summary->new_kernels += source->records[KPROF__KIND__KIND_KERNEL];
	for (int kind = 0; kind < KIND_COUNT; kind++)
		summary->new_records += source->records[kind];
}

void summary_add(struct summary *summary, const char *path, const struct uploaded_source *source,
		 uint64_t passed_over)
{
	const struct spool_process *process = &source->process;
	struct cell cells[SUMMARY_COLUMN_COUNT] = {
		[SUMMARY_FILE] = cell_text(path),
		[SUMMARY_JOB] = cell_text(source->job),
		[SUMMARY_HOST] = cell_text(*process->host ? process->host : NULL),
		[SUMMARY_DROPPED] = cell_number(source->losses[KPROF__LOSS_CAUSE__LOSS_LIMIT]),
		[SUMMARY_INVALID] = cell_number(source->losses[KPROF__LOSS_CAUSE__LOSS_INVALID]),
		[SUMMARY_PASSED_OVER] = cell_number(passed_over),
		[SUMMARY_RESULT] = cell_text(results[source->result]),
	};
	if (process->rank != VALUE_UNKNOWN)
		cells[SUMMARY_RANK] = cell_number(process->rank);
	if (process->pid != VALUE_UNKNOWN)
		cells[SUMMARY_PID] = cell_number(process->pid);
	for (int kind = 0; kind < KIND_COUNT; kind++)
		cells[SUMMARY_RECORDS + kind] = cell_number(source->records[kind]);
	/* The output remembers a failure until summary_finish, and the import goes on. */
	output_row(&summary->output, cells);
	add_to_totals(summary, source);
}

void summary_warn(struct summary *summary, const char *code, const char *format, ...)
{

	va_list arguments;
	va_start(arguments, format);
	if (summary->caveats.count == SUMMARY_WARNINGS_MAX ||
	    !caveat_list_vadd(&summary->caveats, code, format, arguments))
		summary->further_warnings++;
	va_end(arguments);
}

int summary_finish(struct summary *summary)
{
	struct output *output = &summary->output;
	if (summary->repeats < output->rows || !output->rows)
		output_remark(output, "Imported: %s among %s.",
			      units_counted(summary->new_kernels, "kernel").text,
			      units_counted(summary->new_records, "record").text);
	if (summary->ranks_from_names)
		output_remark(output, "Ranks come from the names of %s; --rank sets another.",
			      units_counted(summary->ranks_from_names, "file").text);
	if (summary->repeats)
		output_remark(output, "Already stored, and not counted again: %s.",
			      units_counted(summary->repeats, "source").text);

	if (summary->further_warnings)
		caveat_list_add(&summary->caveats, "further_caveats", "Not shown: %s.",
				units_counted(summary->further_warnings, "further warning").text);
	caveat_list_attach(&summary->caveats, &summary->coverage);
	return output_finish(output, &summary->coverage);
}

void summary_release(struct summary *summary)
{
	caveat_list_release(&summary->caveats);
	output_release(&summary->output);
}
