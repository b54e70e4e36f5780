#include "tools/kprofctl/run/summary.h"

#include <unistd.h>

#include "proto/clock.h"
#include "proto/sockets.h"
#include "tools/kprofctl/cli/report.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/spell.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/rows/group_rows.h"
#include "tools/kprofctl/rows/sources.h"
#include "tools/kprofctl/run/variables.h"

#define TOP_ROWS 10
#define ANSWER_TIMEOUT_MS 10000
/* Longer than a daemon takes to commit what a killed program had sent. */
#define SETTLE_NS (2 * SECOND_NS)
#define POLL_US 25000

static int fetch_once_ended(const struct session *session, const struct filter_list *filters,
			    struct sources *sources)
{
	for (uint64_t deadline_ns = clock_steady_ns() + SETTLE_NS;; usleep(POLL_US)) {
		int status = sources_fetch(session, filters, sources);
		if (status != STATUS_OK || sources->connected_count == 0 ||
		    clock_steady_ns() >= deadline_ns)
			return status;
		sources_release(sources);
	}
}

static void explain_absence(const struct sources *sources, const Kprof__Coverage *coverage)
{
	if (sources->count > 0)
		report_note("no kernels were recorded, though %s reported",
			    units_counted(sources->count, "source").text);
	else if (variables_disable_tracing())
		report_note("no kernels were recorded: KPROF_DISABLE is set");
	else
		report_note(
			"no kernels were recorded: nothing reported, so the program started no "
			"CUDA and made no kprof call; if it should have, try 'kprofctl doctor'");

	struct buffer text = {0};
	for (size_t i = 0; i < sources->count && i < TOP_ROWS && coverage->n_warnings == 0; i++) {
		buffer_clear(&text);
		source_spell_trouble(&text, sources->items[i]);
		if (text.length)
			report_note("%s", spell_finish(&text));
	}
	buffer_release(&text);
	coverage_report(coverage);
}

static void show_top(const struct session *session, const char *label, struct groups *groups)
{
	if (group_rows_sort(groups, FIELD_TOTAL) != STATUS_OK)
		return;
	report_note("top kernels; for more: kprofctl query %s %s --label %s",
		    session->db ? "--db" : "--dir", session->db ? session->db : session->dir,
		    label);
	struct view view = {0};
	group_rows_view(&view, &groups->grouping);
	view_start(&view, FORMAT_TABLE, stderr);
	group_rows_write(&view, groups, TOP_ROWS);
	output_release(&view.output);
}

static void summarise(const struct session *session, const char *label,
		      const struct filter_list *filters, const struct sources *sources)
{
	const struct grouping grouping = {.keys = {GROUP_KERNEL}, .count = 1};
	struct groups groups;
	int status = groups_fetch(session, filters, &grouping, false, &groups);
	if (status == STATUS_OK && groups.count > 0)
		show_top(session, label, &groups);
	else if (status == STATUS_OK)
		explain_absence(sources, groups.answer.coverage);
	groups_release(&groups);

	if (sources->daemon && sources->daemon->write_error)
		report_note("nothing is being stored: %s", sources->daemon->write_error);
	if (sources->connected_count > 0)
		report_note("%s of this run still connected; what comes later is %s",
			    units_counted(sources->connected_count, "source").text,
			    session->db ? "not recorded" : "not in this summary");
}

void summary_print(struct session *session, const char *label)
{
	struct filter_list filters = {0};
	struct sources sources = {0};
	session->timeout_ms = ANSWER_TIMEOUT_MS;
	if (!session->db && !session_socket_exists(session->dir, SOCKETS_CONTROL))
		report_note(
			"no summary, since %s has no %s; on the host: kprofctl query --label %s",
			session->dir, SOCKETS_CONTROL, label);
	else if (filter_list_add(&filters, FILTER_LABEL, label, 0) == STATUS_OK &&
		 fetch_once_ended(session, &filters, &sources) == STATUS_OK)
		summarise(session, label, &filters, &sources);
	sources_release(&sources);
	filter_list_release(&filters);
}
