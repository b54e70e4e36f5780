/* Formats the coverage of an answer as a JSON object and as a sentence. */
#include "tools/kprofctl/output/coverage.h"

#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/gap_reasons.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/losses.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

enum coverage_column {
	COVERAGE_FROM,
	COVERAGE_TO,
	COVERAGE_SOURCES,
	COVERAGE_INCOMPLETE,
	COVERAGE_LOSSES,
	COVERAGE_WARNINGS = COVERAGE_LOSSES + LOSS_COLUMN_COUNT,
	COVERAGE_CAVEATS,
	COVERAGE_GAPS,
	COVERAGE_GAPS_LEFT_OUT,
	COVERAGE_LOSS_SERIES,
	/* These are there only if the fleet has answered. */
	COVERAGE_NODES,
	COVERAGE_LATE_NODES,
	COVERAGE_MISSING_NODES,
	COVERAGE_UNSENT,
	COVERAGE_COMPLETE_UNTIL,
	COVERAGE_COLUMN_COUNT
};

static const struct output_column columns[COVERAGE_COLUMN_COUNT] = {
	[COVERAGE_FROM] = {"from", .type = CELL_INSTANT},
	[COVERAGE_TO] = {"to", .type = CELL_INSTANT},
	[COVERAGE_SOURCES] = {"sources", .type = CELL_COUNT},
	[COVERAGE_INCOMPLETE] = {"incomplete", .type = CELL_COUNT},
	[COVERAGE_LOSSES] = LOSS_COLUMNS,
	[COVERAGE_WARNINGS] = {"warnings", .type = CELL_TEXTS},
	[COVERAGE_CAVEATS] = {"caveats", .type = CELL_JSON},
	[COVERAGE_GAPS] = {"gaps", .type = CELL_JSON},
	[COVERAGE_GAPS_LEFT_OUT] = {"gaps_left_out", .type = CELL_COUNT},
	[COVERAGE_LOSS_SERIES] = {"loss_series", .type = CELL_JSON},
	[COVERAGE_NODES] = {"nodes", .type = CELL_COUNT},
	[COVERAGE_LATE_NODES] = {"late_nodes", .type = CELL_TEXTS},
	[COVERAGE_MISSING_NODES] = {"missing_nodes", .type = CELL_TEXTS},
	[COVERAGE_UNSENT] = {"unsent", .type = CELL_COUNT},
	[COVERAGE_COMPLETE_UNTIL] = {"complete_until", .type = CELL_INSTANT},
};

static void append_gap(struct buffer *out, const Kprof__Gap *gap)
{
	static const struct output_column gap_columns[] = {
		{"from", .type = CELL_INSTANT},   {"to", .type = CELL_INSTANT},
		{"state", .type = CELL_TEXT},     {"reason", .type = CELL_TEXT},
		{"host", .type = CELL_TEXT},      {"pid", .type = CELL_NUMBER},
		{"job", .type = CELL_TEXT},       {"rank", .type = CELL_NUMBER},
		{"namespace", .type = CELL_TEXT},
	};
	const struct cell cells[ARRAY_LENGTH(gap_columns)] = {
		CELL_OF(gap, from_ns),  CELL_OF(gap, to_ns),  cell_text(gap->state),
		cell_text(gap->reason), cell_text(gap->host), CELL_OF(gap, pid),
		cell_text(gap->job),    CELL_OF(gap, rank),   cell_text(gap->pod_namespace),
	};
	json_append_object(out, gap_columns, cells, ARRAY_LENGTH(gap_columns));
}

/* The cell borrows from `text`. It is not known if the daemon is too old to list gaps. */
static struct cell gaps_cell(struct buffer *text, const Kprof__Coverage *coverage)
{
	if (!coverage->has_gaps_left_out)
		return (struct cell){0};
	text_append(text, "[");
	for (size_t i = 0; i < coverage->n_gaps; i++) {
		text_append(text, i ? ", " : "");
		append_gap(text, coverage->gaps[i]);
	}
	text_append(text, "]");
	return cell_text(text_finish(text));
}

/* The cell borrows from `text`. It is known only for an answer by the minute or by the hour. */
static struct cell loss_series_cell(struct buffer *text, const Kprof__LossSeries *series)
{
	static const struct output_column interval_columns[] = {
		{"from", .type = CELL_INSTANT}, {"to", .type = CELL_INSTANT}, LOSS_COLUMNS};
	if (!series)
		return (struct cell){0};
	text_append(text, "[");
	for (size_t i = 0; i < series->n_intervals; i++) {
		const Kprof__IntervalLosses *interval = series->intervals[i];
		struct cell cells[ARRAY_LENGTH(interval_columns)] = {cell_number(interval->from_ns),
								     cell_number(interval->to_ns)};
		losses_fill(interval->losses, interval->n_losses, &cells[2]);
		text_append(text, i ? ", " : "");
		json_append_object(text, interval_columns, cells, ARRAY_LENGTH(cells));
	}
	text_append(text, "]");
	return cell_text(text_finish(text));
}

static void append_caveat(struct buffer *out, const Kprof__Caveat *caveat)
{
	static const struct output_column caveat_columns[] = {
		{"code", .type = CELL_TEXT},    {"count", .type = CELL_COUNT},
		{"from", .type = CELL_INSTANT}, {"to", .type = CELL_INSTANT},
		{"text", .type = CELL_TEXT},
	};
	const struct cell cells[ARRAY_LENGTH(caveat_columns)] = {
		cell_text(caveat->code), CELL_OF(caveat, count),  CELL_OF(caveat, from_ns),
		CELL_OF(caveat, to_ns),  cell_text(caveat->text),
	};
	json_append_object(out, caveat_columns, cells, ARRAY_LENGTH(caveat_columns));
}

/* The cell borrows from `text`. */
static struct cell caveats_cell(struct buffer *text, const Kprof__Coverage *coverage)
{
	text_append(text, "[");
	for (size_t i = 0; i < coverage->n_caveats; i++) {
		text_append(text, i ? ", " : "");
		append_caveat(text, coverage->caveats[i]);
	}
	text_append(text, "]");
	return cell_text(text_finish(text));
}

void coverage_append_json(struct buffer *out, const Kprof__Coverage *coverage)
{
	char **warnings = calloc(coverage->n_caveats + 1, sizeof(*warnings));
	if (!warnings) {
		out->failed = true;
		return;
	}
	for (size_t i = 0; i < coverage->n_caveats; i++)
		warnings[i] = coverage->caveats[i]->text;
	struct buffer caveats = {0};
	struct buffer gaps = {0};
	struct buffer series = {0};
	struct cell cells[COVERAGE_COLUMN_COUNT] = {
		[COVERAGE_FROM] = CELL_OF(coverage, from_ns),
		[COVERAGE_TO] = CELL_OF(coverage, to_ns),
		[COVERAGE_SOURCES] = cell_number(coverage->sources),
		[COVERAGE_INCOMPLETE] = cell_number(coverage->incomplete_sources),
		[COVERAGE_WARNINGS] = cell_list(warnings, coverage->n_caveats),
		[COVERAGE_CAVEATS] = caveats_cell(&caveats, coverage),
		[COVERAGE_GAPS] = gaps_cell(&gaps, coverage),
		[COVERAGE_GAPS_LEFT_OUT] = CELL_OF(coverage, gaps_left_out),
		[COVERAGE_LOSS_SERIES] = loss_series_cell(&series, coverage->loss_series),
	};
	losses_fill(coverage->losses, coverage->n_losses, &cells[COVERAGE_LOSSES]);
	const Kprof__FleetCoverage *fleet = coverage->fleet;
	if (fleet) {
		cells[COVERAGE_NODES] = cell_number(fleet->nodes);
		cells[COVERAGE_LATE_NODES] = cell_list(fleet->late_nodes, fleet->n_late_nodes);
		cells[COVERAGE_MISSING_NODES] =
			cell_list(fleet->missing_nodes, fleet->n_missing_nodes);
		cells[COVERAGE_UNSENT] = cell_number(fleet->unsent_records);
		cells[COVERAGE_COMPLETE_UNTIL] = CELL_OF(fleet, complete_ns);
	}
	json_append_object(out, columns, cells, fleet ? COVERAGE_COLUMN_COUNT : COVERAGE_NODES);
	out->failed |= gaps.failed || caveats.failed || series.failed;
	free(warnings);
	buffer_release(&caveats);
	buffer_release(&gaps);
	buffer_release(&series);
}

static void format_window(struct buffer *out, uint64_t from_ns, uint64_t to_ns)
{
	if (to_ns >= from_ns && to_ns - from_ns < SECOND_NS) {
		text_append_format(out, ", %s at %s", units_duration(to_ns - from_ns).text,
				   units_local(from_ns, "%F %T %Z", 0).text);
		return;
	}
	bool one_day =
		strcmp(units_local(from_ns, "%F", 0).text, units_local(to_ns, "%F", 0).text) == 0;
	text_append_format(out, ", %s to %s", units_local(from_ns, "%F %T", 0).text,
			   units_local(to_ns, one_day ? "%T %Z" : "%F %T %Z", 0).text);
}

static void describe_dropped(struct buffer *out, const struct cell *losses)
{
	static const char *const causes[] = {
		[LOSS_BUFFER_FULL] = "buffer full",
		[LOSS_CUPTI] = "by CUPTI",
		[LOSS_LIMIT] = "over a limit",
	};
	if (losses[LOSS_DROPPED].number == 0) {
		text_append(out, "; nothing dropped");
		return;
	}
	text_append_format(out, "; %s dropped",
			   units_counted(losses[LOSS_DROPPED].number, "record").text);
	bool listed = false;
	for (int cause = LOSS_BUFFER_FULL; cause <= LOSS_LIMIT; cause++) {
		if (losses[cause].number == 0)
			continue;
		text_append_format(out, "%s%s %s", listed ? ", " : " (",
				   units_count(losses[cause].number).text, causes[cause]);
		listed = true;
	}
	text_append(out, listed ? ")" : "");
}

static bool is_merged_losses(const char *code)
{
	return code && strcmp(code, GAP_CODE_MERGED_LOSSES) == 0;
}

/* Whether the window reaches into a time whose losses were not counted by the minute. */
static bool has_merged_losses(const Kprof__Coverage *coverage)
{
	/* Both lists are bounded, so either one alone may lack it. */
	for (size_t i = 0; i < coverage->n_gaps; i++)
		if (is_merged_losses(coverage->gaps[i]->code))
			return true;
	for (size_t i = 0; i < coverage->n_caveats; i++)
		if (is_merged_losses(coverage->caveats[i]->code))
			return true;
	return false;
}

void coverage_describe(struct buffer *out, const Kprof__Coverage *coverage)
{
	struct cell losses[LOSS_COLUMN_COUNT];
	losses_fill(coverage->losses, coverage->n_losses, losses);

	text_append(out, units_counted(coverage->sources, "source").text);
	if (coverage->fleet)
		text_append_format(out, " in a fleet of %s",
				   units_counted(coverage->fleet->nodes, "node").text);
	if (coverage->has_from_ns && coverage->has_to_ns)
		format_window(out, coverage->from_ns, coverage->to_ns);
	if (losses[LOSS_DROPPED].number == 0 && has_merged_losses(coverage))
		text_append(out, "; an unknown number of records lost");
	else
		describe_dropped(out, losses);
	if (losses[LOSS_INVALID].number)
		text_append_format(
			out, "; %s left out",
			units_counted(losses[LOSS_INVALID].number, "invalid record").text);
	if (coverage->incomplete_sources)
		text_append_format(
			out, "; %s, whose last records may be missing",
			units_counted(coverage->incomplete_sources, "incomplete source").text);
	text_append(out, ".");
}

bool coverage_has_dropped(const Kprof__Coverage *coverage)
{
	for (size_t cause = 0; cause < coverage->n_losses; cause++)
		if (cause != KPROF__LOSS_CAUSE__LOSS_INVALID && coverage->losses[cause])
			return true;
	return false;
}

bool coverage_has_losses(const Kprof__Coverage *coverage)
{
	for (size_t cause = 0; cause < coverage->n_losses; cause++)
		if (coverage->losses[cause])
			return true;
	return coverage->incomplete_sources > 0 || has_merged_losses(coverage);
}

void coverage_print_notes(const Kprof__Coverage *coverage)
{
	if (coverage_has_losses(coverage)) {
		struct buffer text = {0};
		coverage_describe(&text, coverage);
		report_note("coverage: %s", text_finish(&text));
		buffer_release(&text);
	}
	for (size_t i = 0; i < coverage->n_caveats; i++)
		report_note("warning: %s", coverage->caveats[i]->text);
}
