/* Implements `kprofctl status`, which lists the sources and the state of the daemon. */
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/gap_reasons.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/source_warnings.h"
#include "tools/kprofctl/views/view.h"

#define TERMINAL_ENDED_ROWS 20

enum {
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_LIMIT] =
		{"limit", "N",
		 "at most N sources, or all (default: all, but on a terminal only 20 of those "
		 "that have ended)"},
};

static const struct view_field fields[] = {
	{FIELD_JOB, 0, SHOWN},
	{FIELD_RANK, 2, SHOWN},
	{FIELD_HOST, 7, SHOWN_IF_VARIED},
	{FIELD_PID, 4, SHOWN},
	{FIELD_UID, 8, SHOWN_IF_VARIED},
	{FIELD_PROGRAM, 6, SHOWN},
	{FIELD_IMPORTED, 0, SHOWN},
	{FIELD_GPUS, 3, SHOWN},
	{FIELD_STATE, 0, SHOWN},
	{FIELD_STATE_SINCE, 0, NOT_SHOWN},
	{FIELD_REASON, 0, SHOWN},
	{FIELD_RECORDS, 0, SHOWN},
	{FIELD_RATE, 3, SHOWN},
	{FIELD_LOSSES + LOSS_DROPPED, 0, SHOWN},
	{FIELD_LOSSES + LOSS_BUFFER_FULL, 0, SHOWN},
	{FIELD_LOSSES + LOSS_CUPTI, 0, SHOWN},
	{FIELD_LOSSES + LOSS_LIMIT, 0, SHOWN},
	{FIELD_LOSSES + LOSS_INVALID, 5, SHOWN},
	{FIELD_FIRST, 0, SHOWN},
	{FIELD_LAST, 9, SHOWN},
	{FIELD_LABELS, 10, SHOWN},
	{FIELD_CUPTI_VERSION, 11, SHOWN},
	{FIELD_DRIVER_VERSION, 0, SHOWN},
	{FIELD_DRIVER_RELEASE, 12, SHOWN},
	{FIELD_WARNINGS, 0, SHOWN},
};

static const struct output_column daemon_columns[] = {
	{"version", .type = CELL_TEXT},          {"database", .type = CELL_TEXT},
	{"disk_bytes", .type = CELL_BYTES},      {"max_disk_bytes", .type = CELL_BYTES},
	{"oldest_record", .type = CELL_INSTANT}, {"oldest_minute", .type = CELL_INSTANT},
	{"oldest_hour", .type = CELL_INSTANT},   {"write_error", .type = CELL_TEXT},
	{"fleet_lag_ns", .type = CELL_DURATION}, {"fleet_expired_records", .type = CELL_COUNT},
	{"fleet_error", .type = CELL_TEXT},      {"recovery", .type = CELL_TEXT},
	{"recovery_time", .type = CELL_INSTANT}, {"set_aside_bytes", .type = CELL_BYTES},
	{"policy", .type = CELL_TEXT},           {"fleet_policy", .type = CELL_TEXT},
	{"policy_error", .type = CELL_TEXT},
};

/* The texts that a row's cells borrow. */
struct version_texts {
	struct cupti_release cupti;
	struct short_text driver;
	struct buffer buffers[SOURCE_MAX_WARNINGS];
	const char *warnings[SOURCE_MAX_WARNINGS];
};

static void set_versions(struct row *row, const Kprof__Versions *versions,
			 struct version_texts *texts)
{
	struct source_warning warnings[SOURCE_MAX_WARNINGS];
	size_t count = source_warnings_list(versions, warnings);
	for (size_t i = 0; i < count; i++) {
		source_warning_describe(&texts->buffers[i], &warnings[i]);
		text_append_format(&texts->buffers[i], "; %s", warnings[i].advice);
		texts->warnings[i] = text_finish(&texts->buffers[i]);
	}
	row->cells[FIELD_WARNINGS] = cell_list(texts->warnings, count);
	if (!versions)
		return;
	if (versions->has_cupti_api) {
		texts->cupti = cupti_release_of(versions->cupti_api);
		row->cells[FIELD_CUPTI_VERSION] = cell_text(texts->cupti.text);
	}
	if (versions->has_driver_cuda) {
		snprintf(texts->driver.text, sizeof(texts->driver.text), "%u.%u",
			 versions->driver_cuda / 1000, versions->driver_cuda % 1000 / 10);
		row->cells[FIELD_DRIVER_VERSION] = cell_text(texts->driver.text);
	}
	row->cells[FIELD_DRIVER_RELEASE] = cell_text(versions->driver_release);
}

static int write_source(struct view *view, const Kprof__SourceStatus *status)
{
	struct row row = {0};
	row_set_source(&row, status->source);
	row.cells[FIELD_GPUS] = cell_list(status->devices, status->n_devices);
	row.cells[FIELD_STATE] = cell_text(status->state);
	row.cells[FIELD_STATE_SINCE] = CELL_OF(status, state_since_ns);
	row.cells[FIELD_REASON] = cell_text(status->reason);
	row.cells[FIELD_RECORDS] = cell_number(status->records);
	if (status->has_records_per_second)
		row.cells[FIELD_RATE] = cell_real(status->records_per_second);
	losses_fill(status->losses, status->n_losses, &row.cells[FIELD_LOSSES]);
	row.cells[FIELD_FIRST] = CELL_OF(status, first_ns);
	row.cells[FIELD_LAST] = CELL_OF(status, last_ns);
	struct version_texts texts = {0};
	set_versions(&row, status->source->versions, &texts);
	int result = view_row(view, &row);
	for (size_t i = 0; i < SOURCE_MAX_WARNINGS; i++)
		buffer_release(&texts.buffers[i]);
	return result;
}

static void remark_on_warning(const char *text, const char *advice, void *output)
{
	output_remark(output, "Warning for %s; %s.", text, advice);
}

/* Under a small share most sources are left out, so they get one line for all. */
static void remark_on_left_out(struct output *output, const struct sources *sources)
{
	size_t count = 0;
	size_t connected = 0;
	for (size_t i = 0; i < sources->count; i++) {
		bool left_out = gap_is_by_policy(sources->items[i]->reason);
		count += left_out;
		connected += left_out && i < sources->connected_count;
	}
	if (count)
		output_remark(output, "Left out by the policy: %s, %s connected.",
			      units_counted(count, "source").text, units_count(connected).text);
}

static void remark_on_policy(struct output *output, const Kprof__DaemonStatus *daemon)
{
	if (daemon->policy && strcmp(daemon->policy, "on") != 0)
		output_remark(output, "Policy: %s.", daemon->policy);
	if (daemon->fleet_policy)
		output_remark(output, "The fleet's policy: %s.", daemon->fleet_policy);
	if (daemon->policy_error)
		output_remark(output, "Policy: %s.", daemon->policy_error);
}

static void remark_on_sources(struct output *output, const struct sources *sources)
{
	struct buffer text = {0};
	for (size_t i = 0; i < output->rows; i++) {
		buffer_clear(&text);
		source_describe_trouble(&text, sources->items[i]);
		if (text.length && !gap_is_by_policy(sources->items[i]->reason))
			output_remark(output, "%s.", text_finish(&text));
	}
	buffer_release(&text);
	remark_on_left_out(output, sources);
	source_warnings_summarise(sources, output->rows, remark_on_warning, output);
	output_remark(output, "Total: %s, %s connected.",
		      units_counted(sources->count, "source").text,
		      units_count(sources->connected_count).text);
	if (output->rows < sources->count)
		output_remark(output, "Not shown: %s; --limit all has them.",
			      units_counted(sources->count - output->rows, "more source").text);
}

static struct short_text describe_oldest(bool known, uint64_t instant_ns)
{
	return known ? units_local(instant_ns, "back to %F %R", 0) : (struct short_text){"none"};
}

static void remark_on_fleet(struct output *output, const Kprof__DaemonStatus *daemon)
{
	output_remark(output, "Fleet: %s behind.", units_duration(daemon->fleet_lag_ns).text);
	if (daemon->fleet_expired_records)
		output_remark(output,
			      "The fleet lacks up to %s that expired here before being sent.",
			      units_counted(daemon->fleet_expired_records, "record").text);
	if (daemon->fleet_error)
		output_remark(output, "Sending to the fleet fails: %s", daemon->fleet_error);
	if (daemon->fleet_error && output->format == FORMAT_CSV)
		report_note("sending to the fleet fails: %s", daemon->fleet_error);
}

static void remark_on_store(struct output *output, const Kprof__DaemonStatus *daemon)
{
	bool capped = daemon->has_max_disk_bytes;
	output_remark(output, "Disk: %s%s%s in %s (kprofd %s).",
		      units_bytes(daemon->disk_bytes).text, capped ? " of " : "",
		      capped ? units_bytes(daemon->max_disk_bytes).text : "", daemon->database,
		      daemon->version);
	if (daemon->recovery)
		output_remark(output, "At %s the store %s.",
			      units_local(daemon->recovery_ns, "%F %R", 0).text, daemon->recovery);
	if (daemon->set_aside_bytes)
		output_remark(output,
			      "Set aside: %s in %s.damaged-*, until the store needs the room.",
			      units_bytes(daemon->set_aside_bytes).text, daemon->database);
	output_remark(output, "Records: %s.",
		      describe_oldest(daemon->has_oldest_record_ns, daemon->oldest_record_ns).text);
}

static void write_daemon(struct output *output, const Kprof__DaemonStatus *daemon)
{
	const struct cell cells[ARRAY_LENGTH(daemon_columns)] = {
		cell_text(daemon->version),        cell_text(daemon->database),
		CELL_OF(daemon, disk_bytes),       CELL_OF(daemon, max_disk_bytes),
		CELL_OF(daemon, oldest_record_ns), CELL_OF(daemon, oldest_minute_ns),
		CELL_OF(daemon, oldest_hour_ns),   cell_text(daemon->write_error),
		CELL_OF(daemon, fleet_lag_ns),     CELL_OF(daemon, fleet_expired_records),
		cell_text(daemon->fleet_error),    cell_text(daemon->recovery),
		CELL_OF(daemon, recovery_ns),      CELL_OF(daemon, set_aside_bytes),
		cell_text(daemon->policy),         cell_text(daemon->fleet_policy),
		cell_text(daemon->policy_error),
	};
	output_object(output, "daemon", daemon_columns, cells, ARRAY_LENGTH(cells));

	if (daemon->has_disk_bytes)
		remark_on_store(output, daemon);
	else
		output_remark(output, "Fleet: %s.", daemon->database);
	output_remark(output, "Statistics: minutes %s, hours %s.",
		      describe_oldest(daemon->has_oldest_minute_ns, daemon->oldest_minute_ns).text,
		      describe_oldest(daemon->has_oldest_hour_ns, daemon->oldest_hour_ns).text);
	if (daemon->has_fleet_lag_ns)
		remark_on_fleet(output, daemon);
	remark_on_policy(output, daemon);
	if (daemon->write_error)
		output_remark(output, "Nothing is being stored: %s", daemon->write_error);
	if (daemon->write_error && output->format == FORMAT_CSV)
		report_note("nothing is being stored: %s", daemon->write_error);
}

/* Prints the answer. A `limit` of 0 selects the default. */
static int show(const struct invocation *invocation, const struct sources *sources, uint64_t limit)
{
	if (limit == 0)
		limit = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO)
				? sources->connected_count + TERMINAL_ENDED_ROWS
				: UINT64_MAX;
	struct view view = {0};
	view_add(&view, fields, ARRAY_LENGTH(fields));
	view_start(&view, invocation->format, stdout);
	for (size_t i = 0; i < sources->count && i < limit; i++)
		if (write_source(&view, sources->items[i]) != STATUS_OK)
			break;
	remark_on_sources(&view.output, sources);
	if (sources->daemon)
		write_daemon(&view.output, sources->daemon);
	int status = output_finish(&view.output, sources->answer.coverage);
	output_release(&view.output);
	if (sources->count == 0 && invocation->filters.count > 0)
		report_note("no source matches; without filters all are listed");
	return status;
}

static int run(const struct invocation *invocation)
{
	uint64_t limit = 0;
	struct session session;
	int status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	struct sources sources;
	status = session_close(&session, sources_fetch(&session, &invocation->filters, &sources));
	if (status == STATUS_OK)
		status = show(invocation, &sources, limit);
	sources_release(&sources);
	return status;
}

const struct command status_command = {
	.name = "status",
	.summary = "who is reporting, what was lost, and how far back the data reaches",
	.description =
		"Lists the sources, running ones first, and then the daemon's use of the disk.\n"
		"A source is tracing, paused, silent (idle, or another profiler took over),\n"
		"stood down, finished, or incomplete (it did not exit cleanly).\n"
		"With --fleet, one whose node has stopped reporting is unknown.\n"
		"Known faults of the sources' CUPTI releases follow the table, once each.\n",
	.examples = "  kprofctl status\n"
		    "  kprofctl status --job 4812 --format json\n"
		    "  kprofctl status --fleet --host node7\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_OF_SOURCES,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
