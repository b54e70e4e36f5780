/* Implements `kprofctl timeline`, which shows what ran on each stream, in a given detail. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/model/idle.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/client/answer.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/timeline/axis.h"
#include "tools/kprofctl/timeline/commands.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/view.h"

#define STRIP_COLUMNS 40
/* A strip is drawn from finer columns, since a slice has one busy time for all its length. */
#define USUAL_BINS (10 * STRIP_COLUMNS)
#define USUAL_PROCESSES 16
#define DRAWN_KINDS                                                  \
	(KINDS_GPU | KINDS_HOST | KIND_BIT(KPROF__KIND__KIND_STEP) | \
	 KIND_BIT(KPROF__KIND__KIND_SYNC))

enum {
	FLAG_BINS,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BINS] = {"bins", "N",
		       "join records that are shorter than 1/N of the window (default: 400)"},
	[FLAG_LIMIT] = {"limit", "N", "at most N processes, or all (default: 16)"},
};

static const struct view_field fields[] = {
	{FIELD_JOB, 1, SHOWN_IF_VARIED},  {FIELD_RANK, 0, SHOWN_IF_VARIED},
	{FIELD_HOST, 6, SHOWN_IF_VARIED}, {FIELD_PID, 5, SHOWN_IF_VARIED},
	{FIELD_GPU, 4, SHOWN_IF_VARIED},  {FIELD_GPU_UUID, 0, NOT_SHOWN},
	{FIELD_GPU_NAME, 0, NOT_SHOWN},   {FIELD_STREAM, 2, SHOWN},
	{FIELD_THREAD, 7, SHOWN},         {FIELD_DEPTH, 3, SHOWN},
	{FIELD_DEVICE, 0, NOT_SHOWN},
};

static const struct output_column columns[] = {
	{"process", .type = CELL_NUMBER},
	{"lane", "LANE", .type = CELL_TEXT},
	{"count", "COUNT", .type = CELL_COUNT},
	{NULL, "SHARE OF THE TIME", .type = CELL_TEXT, .readable_width = STRIP_COLUMNS},
	{"slices", .type = CELL_JSON},
};

static bool is_sound(const Kprof__Lane *lane, size_t label_count)
{
	size_t count = lane->n_starts_ns;
	size_t read_count = lane->unread ? 0 : count;
	for (size_t i = 0; i < lane->n_labels; i++)
		if (lane->labels[i] >= label_count)
			return false;
	return lane->n_durations_ns == count && lane->n_counts == count &&
	       lane->n_busy_ns == read_count && lane->n_labels == read_count;
}

/* A slice is a list, and its start an offset, because a page reads tens of thousands at a time. */
static void append_slices(struct buffer *out, const Kprof__Lane *lane, struct axis axis)
{
	text_append(out, "[");
	for (size_t i = 0; i < lane->n_starts_ns; i++) {
		text_append_format(out, "%s[%" PRId64 ",%" PRIu64 ",%" PRIu64, i ? "," : "",
				   (int64_t)(lane->starts_ns[i] - axis.from_ns),
				   lane->durations_ns[i], lane->counts[i]);
		if (lane->unread)
			text_append(out, ",null,null]");
		else
			text_append_format(out, ",%" PRIu64 ",%" PRIu64 "]", lane->busy_ns[i],
					   lane->labels[i]);
	}
	text_append(out, "]");
}

/* Each character is denser the more of its time the lane was occupied. */
static void draw_strip(char strip[STRIP_COLUMNS + 1], const Kprof__Lane *lane, struct axis axis)
{
	static const char shades[] = "_.:+#";
	double column_ns = (double)(axis.until_ns - axis.from_ns) / STRIP_COLUMNS;
	for (int column = 0; column < STRIP_COLUMNS; column++) {
		double share = 0;
		for (size_t i = 0; i < lane->n_starts_ns; i++) {
			double start =
				(double)(int64_t)(lane->starts_ns[i] - axis.from_ns) / column_ns;
			double length = (double)lane->durations_ns[i] / column_ns;
			double overlap = fmin(start + length, column + 1) - fmax(start, column);
			if (overlap > 0)
				share += lane->unread ? overlap
						      : overlap * (double)lane->busy_ns[i] /
								(double)lane->durations_ns[i];
		}
		strip[column] = shades[(size_t)ceil(fmin(share, 1) * (sizeof(shades) - 2))];
		if (lane->unread && share > 0)
			strip[column] = '?';
	}
	strip[STRIP_COLUMNS] = '\0';
}

static int write_lane(struct view *view, const Kprof__Lane *lane, struct axis axis)
{
	struct buffer slices = {0};
	char strip[STRIP_COLUMNS + 1] = "";
	if (view->output.format == FORMAT_TABLE)
		draw_strip(strip, lane, axis);
	else
		append_slices(&slices, lane, axis);
	uint64_t count = 0;
	for (size_t i = 0; i < lane->n_counts; i++)
		count += lane->counts[i];
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(lane->process), cell_text(lane->type), cell_number(count),
		cell_text(strip), cell_text(text_finish(&slices))};
	struct row row = {.extra = cells};
	row_set_source(&row, lane->source);
	row_set_device(&row, lane->gpu);
	if (lane->gpu)
		row.cells[FIELD_DEVICE] = cell_number(lane->gpu->ordinal);
	row.cells[FIELD_STREAM] = CELL_OF(lane, stream);
	row.cells[FIELD_THREAD] = CELL_OF(lane, thread);
	row.cells[FIELD_DEPTH] = CELL_OF(lane, depth);
	int status = slices.failed ? report_no_memory() : view_row(view, &row);
	buffer_release(&slices);
	return status;
}

static void append_label(struct buffer *out, const Kprof__SliceLabel *label)
{
	static const char *const details[IDLE_DETAIL_COUNT] = {[IDLE_DETAIL_BRIEF] = "brief",
							       [IDLE_DETAIL_QUEUED] = "queued",
							       [IDLE_DETAIL_HOST_AWAY] =
								       "host away",
							       [IDLE_DETAIL_UNTRACED] = "untraced"};
	struct row row = {0};
	row_set_kernel(&row, label->kernel);
	const struct output_column keys[] = {
		field_columns[FIELD_KERNEL_ID], field_columns[FIELD_SHORT_NAME],
		field_columns[FIELD_KIND],      field_columns[FIELD_CLASS],
		{"cause", .type = CELL_TEXT},   {"detail", .type = CELL_TEXT},
		field_columns[FIELD_RANGE],
	};
	bool has_cause = label->has_cause && label->cause < IDLE_CAUSE_COUNT;
	const struct cell cells[ARRAY_LENGTH(keys)] = {
		row.cells[FIELD_KERNEL_ID],
		row.cells[FIELD_SHORT_NAME],
		row.cells[FIELD_KIND],
		row.cells[FIELD_CLASS],
		cell_text(has_cause ? idle_cause_name(label->cause) : NULL),
		cell_text(label->detail < IDLE_DETAIL_COUNT ? details[label->detail] : NULL),
		cell_text(label->range),
	};
	json_append_object(out, keys, cells, ARRAY_LENGTH(keys));
}

static int write_lanes(struct view *view, const struct answer *answer, struct axis axis)
{
	static const struct output_column summary[] = {{"from", .type = CELL_INSTANT},
						       {"to", .type = CELL_INSTANT},
						       {"labels", .type = CELL_JSON}};
	struct buffer labels = {0};
	size_t label_count = 0;
	int status = STATUS_OK;
	text_append(&labels, "[");
	for (size_t i = 0; i < answer->count; i++) {
		const Kprof__Reply *reply = answer->replies[i];
		for (size_t j = 0; j < reply->n_slice_labels; j++) {
			text_append(&labels, label_count++ ? ", " : "");
			append_label(&labels, reply->slice_labels[j]);
		}
		for (size_t j = 0; status == STATUS_OK && j < reply->n_lanes; j++)
			status = is_sound(reply->lanes[j], label_count)
					 ? write_lane(view, reply->lanes[j], axis)
					 : report_failure(
						   "the daemon sent a lane that is not whole");
	}
	text_append(&labels, "]");
	struct cell cells[] = {cell_number(axis.from_ns), cell_number(axis.until_ns),
			       cell_text(text_finish(&labels))};
	cells[0].known = cells[1].known = axis.from_ns < axis.until_ns;
	if (status == STATUS_OK && labels.failed)
		status = report_no_memory();
	if (status == STATUS_OK && view->output.rows)
		output_remark(&view->output,
			      "A strip covers %s from %s, from _ (empty) to # (full).",
			      units_duration(axis.until_ns - axis.from_ns).text,
			      units_local(axis.from_ns, "%F %T", 6).text);
	if (status == STATUS_OK)
		output_object(&view->output, "summary", summary, cells, ARRAY_LENGTH(cells));
	buffer_release(&labels);
	return status;
}

static int show(const struct invocation *invocation, const struct answer *answer, struct axis axis)
{
	struct view view = {0};
	view_add(&view, fields, ARRAY_LENGTH(fields));
	for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
		view_add_extra(&view, columns[i]);
	view_start(&view, invocation->format, stdout);
	int status = write_lanes(&view, answer, axis);
	if (status == STATUS_OK)
		status = output_finish(&view.output, answer->coverage);
	if (status == STATUS_OK && view.output.rows == 0)
		no_match_hint(&invocation->filters, answer->coverage);
	output_release(&view.output);
	return status;
}

static int add_time(struct filter_list *list, enum filter_key key, uint64_t time_ns)
{
	return filter_list_add(list, key, units_rfc3339(time_ns).text, 0);
}

/* The daemon's columns are parts of the window, so that needs both its ends. */
static int complete_filters(struct filter_list *list, const struct filter_list *given,
			    struct axis axis)
{
	int status = filter_list_copy(list, given, 0);
	if (status == STATUS_OK)
		status = add_time(list, FILTER_SINCE, MIN(axis.from_ns, axis.until_ns));
	if (status == STATUS_OK)
		status = add_time(list, FILTER_UNTIL, axis.until_ns);
	for (int kind = 0; status == STATUS_OK && kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, DRAWN_KINDS) && !filter_list_value(given, FILTER_KIND))
			status = filter_list_add(list, FILTER_KIND, kind_name(kind), 0);
	return status;
}

static int run(const struct invocation *invocation)
{
	uint64_t bins = USUAL_BINS;
	uint64_t processes = USUAL_PROCESSES;
	struct session session;
	int status = invocation_limit(invocation, FLAG_BINS, &bins);
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &processes);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	Kprof__TimelineRequest wanted = KPROF__TIMELINE_REQUEST__INIT;
	wanted.columns = (uint32_t)MIN(bins, UINT32_MAX);
	wanted.sources = (uint32_t)MIN(processes, UINT32_MAX);
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_TIMELINE;
	request.timeline = &wanted;
	struct axis axis;
	struct filter_list filters = {0};
	struct answer answer = {0};
	status = axis_find(&session, invocation, &axis);
	if (status == STATUS_OK)
		status = complete_filters(&filters, &invocation->filters, axis);
	if (status == STATUS_OK)
		status = answer_fetch(&session, &request, &filters, &answer);
	status = session_close(&session, status);
	if (status == STATUS_OK)
		status = show(invocation, &answer, axis);
	answer_release(&answer);
	filter_list_release(&filters);
	return status;
}

const struct command timeline_command = {
	.name = "timeline",
	.summary = "what ran on each stream, with steps, idle time and host ranges",
	.description =
		"Shows a lane for the steps, each stream and the idle time of each GPU, and for\n"
		"the ranges and calls of each thread. It has all that runs in the window, even if\n"
		"it started earlier. JSON has the slices that the dashboard's timeline draws.\n",
	.examples = "  kprofctl timeline --job 4812 --rank 3\n"
		    "  kprofctl timeline --since 03:11:30 --until 03:11:31 --format json\n",
	.takes_format = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
