#include "tools/kprofctl/output/coverage.h"

#include <string.h>

#include "proto/clock.h"
#include "tools/kprofctl/cli/report.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/losses.h"
#include "tools/kprofctl/output/spell.h"
#include "tools/kprofctl/output/units.h"

enum coverage_column {
	COVERAGE_FROM,
	COVERAGE_TO,
	COVERAGE_SOURCES,
	COVERAGE_INCOMPLETE,
	COVERAGE_LOSSES,
	COVERAGE_WARNINGS = COVERAGE_LOSSES + LOSS_COLUMN_COUNT,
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
	[COVERAGE_NODES] = {"nodes", .type = CELL_COUNT},
	[COVERAGE_LATE_NODES] = {"late_nodes", .type = CELL_TEXTS},
	[COVERAGE_MISSING_NODES] = {"missing_nodes", .type = CELL_TEXTS},
	[COVERAGE_UNSENT] = {"unsent", .type = CELL_COUNT},
	[COVERAGE_COMPLETE_UNTIL] = {"complete_until", .type = CELL_INSTANT},
};

void coverage_append_json(struct buffer *out, const Kprof__Coverage *coverage)
{
	struct cell cells[COVERAGE_COLUMN_COUNT] = {
		[COVERAGE_FROM] = CELL_OF(coverage, from_ns),
		[COVERAGE_TO] = CELL_OF(coverage, to_ns),
		[COVERAGE_SOURCES] = cell_number(coverage->sources),
		[COVERAGE_INCOMPLETE] = cell_number(coverage->incomplete_sources),
		[COVERAGE_WARNINGS] = cell_list(coverage->warnings, coverage->n_warnings),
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
}

static void spell_window(struct buffer *out, uint64_t from_ns, uint64_t to_ns)
{
	if (to_ns >= from_ns && to_ns - from_ns < SECOND_NS) {
		spell_format(out, ", %s at %s", units_duration(to_ns - from_ns).text,
			     units_local(from_ns, "%F %T %Z", 0).text);
		return;
	}
	bool one_day =
		strcmp(units_local(from_ns, "%F", 0).text, units_local(to_ns, "%F", 0).text) == 0;
	spell_format(out, ", %s to %s", units_local(from_ns, "%F %T", 0).text,
		     units_local(to_ns, one_day ? "%T %Z" : "%F %T %Z", 0).text);
}

static void spell_dropped(struct buffer *out, const struct cell *losses)
{
	static const char *const causes[] = {
		[LOSS_BUFFER_FULL] = "buffer full",
		[LOSS_CUPTI] = "by CUPTI",
		[LOSS_LIMIT] = "over a limit",
	};
	if (losses[LOSS_DROPPED].number == 0) {
		spell_text(out, "; nothing dropped");
		return;
	}
	spell_format(out, "; %s dropped",
		     units_counted(losses[LOSS_DROPPED].number, "record").text);
	bool listed = false;
	for (int cause = LOSS_BUFFER_FULL; cause <= LOSS_LIMIT; cause++) {
		if (losses[cause].number == 0)
			continue;
		spell_format(out, "%s%s %s", listed ? ", " : " (",
			     units_count(losses[cause].number).text, causes[cause]);
		listed = true;
	}
	spell_text(out, listed ? ")" : "");
}

void coverage_spell(struct buffer *out, const Kprof__Coverage *coverage)
{
	struct cell losses[LOSS_COLUMN_COUNT];
	losses_fill(coverage->losses, coverage->n_losses, losses);

	spell_text(out, units_counted(coverage->sources, "source").text);
	if (coverage->fleet)
		spell_format(out, " in a fleet of %s",
			     units_counted(coverage->fleet->nodes, "node").text);
	if (coverage->has_from_ns && coverage->has_to_ns)
		spell_window(out, coverage->from_ns, coverage->to_ns);
	spell_dropped(out, losses);
	if (losses[LOSS_INVALID].number)
		spell_format(out, "; %s left out",
			     units_counted(losses[LOSS_INVALID].number, "invalid record").text);
	if (coverage->incomplete_sources)
		spell_format(out, "; %s, whose last records may be missing",
			     units_counted(coverage->incomplete_sources, "incomplete source").text);
	spell_text(out, ".");
}

bool coverage_has_gaps(const Kprof__Coverage *coverage)
{
	for (size_t cause = 0; cause < coverage->n_losses; cause++)
		if (coverage->losses[cause])
			return true;
	return coverage->incomplete_sources > 0;
}

void coverage_report(const Kprof__Coverage *coverage)
{
	if (coverage_has_gaps(coverage)) {
		struct buffer text = {0};
		coverage_spell(&text, coverage);
		report_note("coverage: %s", spell_finish(&text));
		buffer_release(&text);
	}
	for (size_t i = 0; i < coverage->n_warnings; i++)
		report_note("warning: %s", coverage->warnings[i]);
}
