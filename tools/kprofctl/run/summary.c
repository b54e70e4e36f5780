/* Waits for a run's last records, and prints its top kernels or why there are none. */
#include "tools/kprofctl/run/summary.h"

#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/sockets.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/run/variables.h"
#include "tools/kprofctl/views/question.h"
#include "tools/kprofctl/views/sources.h"

#define TOP_ROWS 10
#define ANSWER_TIMEOUT_MS 10000

/* This is longer than a daemon takes to commit what a killed program had sent. */
#define COMMIT_WAIT_NS (2 * SECOND_NS)
/* What a program sent as it ended has reached the daemon within this time. */
#define ARRIVAL_NS (100 * MILLISECOND_NS)
#define POLL_US 25000

/* Returns whether something that reached the daemon before `ended_ns` has yet to be stored. */
static bool is_waiting(const struct sources *sources, uint64_t ended_ns)
{
	const Kprof__DaemonStatus *daemon = sources->daemon;
	return daemon && daemon->has_write_wait_ns &&
	       daemon->write_wait_ns + ARRIVAL_NS > clock_steady_ns() - ended_ns;
}

/* Sets *waiting to whether records of this run may still be on their way into the store. */
static int fetch_once_ended(const struct session *session, const struct filter_list *filters,
			    struct sources *sources, bool *waiting)
{
	for (uint64_t ended_ns = clock_steady_ns();; usleep(POLL_US)) {
		int status = sources_fetch(session, filters, sources);
		*waiting = status == STATUS_OK && is_waiting(sources, ended_ns);
		if (status != STATUS_OK || (sources->connected_count == 0 && !*waiting) ||
		    clock_steady_ns() - ended_ns >= COMMIT_WAIT_NS)
			return status;
		sources_release(sources);
	}
}

static void explain_wait(const struct session *session, const char *label,
			 const struct sources *sources)
{
	if (sources->daemon->write_error)
		report_note("nothing is being stored: %s", sources->daemon->write_error);
	report_note(
		"no summary yet: records are waiting to be stored, as when another writer holds the file; "
		"afterwards: kprofctl query %s %s --label %s",
		session->db ? "--db" : "--dir", session->db ? session->db : session->dir, label);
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
	for (size_t i = 0; i < sources->count && i < TOP_ROWS && coverage->n_caveats == 0; i++) {
		buffer_clear(&text);
		source_describe_trouble(&text, sources->items[i]);
		if (text.length)
			report_note("%s", text_finish(&text));
	}
	buffer_release(&text);
	coverage_print_notes(coverage);
}

static void show_top(const struct session *session, const char *label,
		     const struct question *question, struct groups *groups)
{
	report_note("top %s; for more: kprofctl %s %s %s --label %s",
		    question->of_ranges ? "ranges" : "kernels",
		    question->of_ranges ? "ranges" : "query", session->db ? "--db" : "--dir",
		    session->db ? session->db : session->dir, label);
	question_show(question, groups, FORMAT_TABLE, stderr, output_width(stderr));
}

/*
 * Shows the top rows, if there are any. The caller releases *groups. Returns an exit status, and
 * prints any error.
 */
static int fetch_and_show(const struct session *session, const char *label,
			  const struct filter_list *filters, struct groups *groups)
{
	struct question question = question_of(filters, (struct grouping){0});
	question.limit = TOP_ROWS;
	groups_release(groups);
	int status = groups_fetch(session, filters, &question.grouping, false, groups);
	if (status == STATUS_OK && groups->count > 0)
		show_top(session, label, &question, groups);
	return status;
}

/* The daemon answers a flush once the sources have their steps, also those that were killed. */
static void wait_for_steps(const struct session *session, const struct filter_list *filters)
{
	Kprof__Order order = KPROF__ORDER__INIT;
	order.action = KPROF__ACTION__ACTION_FLUSH;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_ORDER;
	request.order = &order;
	struct answer answer = {0};
	answer_fetch(session, &request, filters, &answer);
	answer_release(&answer);
}

/* Returns whether there were any kernels. */
static bool summarise(const struct session *session, const char *label, struct filter_list *filters,
		      const struct sources *sources)
{
	if (!session->db && sources->count > 0 && sources->connected_count == 0)
		wait_for_steps(session, filters);
	struct groups groups = {0};
	int status = fetch_and_show(session, label, filters, &groups);
	bool has_kernels = status == STATUS_OK && groups.count > 0;
	if (status == STATUS_OK && groups.count == 0) {
		explain_absence(sources, groups.answer.coverage);
		/* A program with no GPU work may still have host ranges. */
		if (filter_list_add(filters, FILTER_KIND, "range", 0) == STATUS_OK)
			fetch_and_show(session, label, filters, &groups);
	}
	groups_release(&groups);

	if (sources->daemon && sources->daemon->write_error)
		report_note("nothing is being stored: %s", sources->daemon->write_error);
	if (sources->connected_count > 0)
		report_note("%s of this run still connected; what comes later is %s",
			    units_counted(sources->connected_count, "source").text,
			    session->db ? "not recorded" : "not in this summary");
	return has_kernels;
}

bool summary_print(struct session *session, const char *label)
{
	struct filter_list filters = {0};
	struct sources sources = {0};
	bool waiting = false, has_kernels = false;
	session->timeout_ms = ANSWER_TIMEOUT_MS;
	if (!session->db && !session_socket_exists(session->dir, SOCKETS_CONTROL))
		report_note(
			"no summary, since %s has no %s; on the host: kprofctl query --label %s",
			session->dir, SOCKETS_CONTROL, label);
	else if (filter_list_add(&filters, FILTER_LABEL, label, 0) == STATUS_OK &&
		 fetch_once_ended(session, &filters, &sources, &waiting) == STATUS_OK && !waiting)
		has_kernels = summarise(session, label, &filters, &sources);
	if (waiting)
		explain_wait(session, label, &sources);
	sources_release(&sources);
	filter_list_release(&filters);
	return has_kernels;
}
