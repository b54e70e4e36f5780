/* Implements `kprofctl trace`, which prints each record as it arrives from the daemon. */
#include <string.h>

#include "proto/model/stats.h"
#include "proto/util/array.h"
#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/view.h"

enum {
	FLAG_SORT,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_SORT] = {"sort", "COLUMN", "start (the default), or duration for the longest first"},
	[FLAG_LIMIT] = {"limit", "N", "only the first N records (default: all)"},
};

static const struct view_field fields[] = {
	{FIELD_DATE, 1, SHOWN_IF_VARIED},
	{FIELD_START, 0, SHOWN},
	{FIELD_DURATION, 0, SHOWN},
	{FIELD_KERNEL_ID, 0, NOT_SHOWN},
	{FIELD_NAME, 0, SHOWN},
	{FIELD_SHORT_NAME, 0, SHOWN},
	{FIELD_KIND, 0, SHOWN},
	{FIELD_GPU, 2, SHOWN},
	{FIELD_GPU_UUID, 0, NOT_SHOWN},
	{FIELD_GPU_NAME, 0, NOT_SHOWN},
	{FIELD_STREAM, 5, SHOWN},
	{FIELD_GRID, 3, SHOWN},
	{FIELD_BLOCK, 4, SHOWN},
	{FIELD_REGISTERS, 6, SHOWN},
	{FIELD_SHARED, 7, SHOWN},
	{FIELD_STATIC_SHARED, 0, SHOWN},
	{FIELD_DYNAMIC_SHARED, 0, SHOWN},
	{FIELD_ACTIVE_BLOCKS, 8, SHOWN},
	{FIELD_OCCUPANCY, 9, SHOWN},
	{FIELD_BYTES, 3, SHOWN},
	{FIELD_CORRELATION, 0, SHOWN},
	{FIELD_GRAPH, 14, SHOWN},
	{FIELD_CATEGORY, 5, SHOWN},
	{FIELD_THREAD, 2, SHOWN},
	{FIELD_DEPTH, 4, SHOWN},
	{FIELD_SELF, 3, SHOWN},
	{FIELD_METRICS, 6, SHOWN},
	{FIELD_JOB, 11, SHOWN_IF_VARIED},
	{FIELD_RANK, 10, SHOWN_IF_VARIED},
	{FIELD_HOST, 13, SHOWN_IF_VARIED},
	{FIELD_PID, 12, SHOWN_IF_VARIED},
};

/*
 * A column that `fields` does not place comes last, which keeps the places of released ones in CSV,
 * and is the first to go in a narrow terminal.
 */
#define LAST_FIELD(id, tag, name, role, ...) COLUMN_IF_OPTIONAL(role, {FIELD_##id, 15, SHOWN}, )
static const struct view_field optional_fields[] = {RECORD_COLUMNS(LAST_FIELD)};

struct trace {
	struct view view;
	const struct filter_list *filters;
	uint64_t limit;
	uint64_t total_ns;
};

static int write_record(struct trace *trace, const Kprof__Records *records,
			const Kprof__Record *record)
{
	if (record->kernel >= records->n_kernels || record->source >= records->n_sources ||
	    (record->has_device && record->device >= records->n_devices))
		return report_failure(
			"the daemon sent a record with an unknown name, source or GPU");

	struct row row = {0};
	row_set_kernel(&row, records->kernels[record->kernel]);
	row_set_source(&row, records->sources[record->source]);
	row_set_device(&row, record->has_device ? records->devices[record->device] : NULL);
	row_set_shape(&row, record->shape);
	row_set_optional_columns(&row, record);
	row.cells[FIELD_DATE] = row.cells[FIELD_START] = cell_number(record->start_ns);
	row.cells[FIELD_DURATION] = cell_number(record->duration_ns);
	row.cells[FIELD_ACTIVE_BLOCKS] = CELL_OF(record, active_blocks);
	if (record->has_occupancy)
		row.cells[FIELD_OCCUPANCY] = cell_real(record->occupancy);
	row.cells[FIELD_METRICS] = cell_list(record->metrics, record->n_metrics);
	trace->total_ns = stats_sum(trace->total_ns, record->duration_ns);
	return view_row(&trace->view, &row);
}

static int take_reply(void *context, Kprof__Reply **reply)
{
	struct trace *trace = context;
	struct output *output = &trace->view.output;
	const Kprof__Records *records = (*reply)->records;
	int status = STATUS_OK;
	for (size_t i = 0; records && status == STATUS_OK && i < records->n_records; i++)
		status = write_record(trace, records, records->records[i]);
	if (status != STATUS_OK || !(*reply)->coverage)
		return status;

	output_remark(output, "Total: %s in %s%s.", units_duration(trace->total_ns).text,
		      units_counted(output->rows, "record").text,
		      output->rows == trace->limit ? ", which is the --limit" : "");
	status = output_finish(output, (*reply)->coverage);
	if (status == STATUS_OK && output->rows == 0)
		no_match_hint(trace->filters, (*reply)->coverage);
	return status;
}

static int run(const struct invocation *invocation)
{
	const char *sort = invocation_flag(invocation, FLAG_SORT);
	bool longest_first = sort && strcmp(sort, "duration") == 0;
	if (sort && !longest_first && strcmp(sort, "start") != 0)
		return report_usage("--sort: trace takes start or duration, not '%s'", sort);
	struct trace trace = {.filters = &invocation->filters, .limit = UINT64_MAX};
	struct session session;
	int status = invocation_limit(invocation, FLAG_LIMIT, &trace.limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	Kprof__TraceRequest wanted = KPROF__TRACE_REQUEST__INIT;
	wanted.has_limit = trace.limit != UINT64_MAX;
	wanted.limit = trace.limit;
	wanted.has_longest_first = wanted.longest_first = longest_first;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_TRACE;
	request.trace = &wanted;

	view_add(&trace.view, fields, ARRAY_LENGTH(fields));
	view_add(&trace.view, optional_fields, ARRAY_LENGTH(optional_fields));
	if (filter_list_value(&invocation->filters, FILTER_KIND))
		view_set_heading(&trace.view, FIELD_SHORT_NAME, "NAME");
	view_start(&trace.view, invocation->format, stdout);
	status = session_request(&session, &request, &invocation->filters, take_reply, &trace);
	output_release(&trace.view.output);
	return session_close(&session, status);
}

const struct command trace_command = {
	.name = "trace",
	.summary = "each launch, in order of start, with its shape",
	.description =
		"Lists individual records. BLK/SM is how many blocks can be resident on one SM,\n"
		"and OCC is the theoretical occupancy that this gives.\n"
		"The fleet has no records, so with --fleet it names the nodes to ask.\n",
	.examples = "  kprofctl trace --kernel gemm --limit 20\n"
		    "  kprofctl trace --since 1h --sort duration --limit 10\n"
		    "  kprofctl trace --since 03:11:30 --until 03:12:30 --gpu 3\n"
		    "  kprofctl trace --job 4812 --kind kernel --kind memcpy --format csv\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
