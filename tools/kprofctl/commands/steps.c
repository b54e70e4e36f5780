/* Implements `kprofctl steps`, which says how long a step takes and where its time goes. */
#include <string.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/steps/idle_split.h"
#include "tools/kprofctl/analysis/steps/step_rows.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/busy.h"
#include "tools/kprofctl/views/no_match.h"

#define TERMINAL_ROWS 30
/* Steps that cover less of the wall time than this leave out something worth a word. */
#define COVERED_LEAST_PERCENT 70

enum {
	FLAG_LIST,
	FLAG_BY,
	FLAG_SORT,
	FLAG_LIMIT,
	FLAG_EXACT
};

static const struct flag flags[] = {
	[FLAG_LIST] = {"list", NULL, "a row for each step"},
	[FLAG_BY] =
		{"by", "KEY",
		 "minute or hour: a row for each, which shows the trend; user: a row for each user"},
	[FLAG_SORT] = {"sort", "COLUMN",
		       "duration puts the slowest first; or idle, comm, p99 or any other column"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 30 of --list on a terminal)"},
	[FLAG_EXACT] = {"exact", NULL,
			"exact percentiles, from the records; otherwise within 1.1%"},
};

struct steps_answer {
	struct step_rows rows;
	/* This has every process and GPU of the selection, with steps or without. */
	struct busy_times busy;
	/* These count the jobs, and the pairs of a process and a GPU, that have steps. */
	size_t jobs;
	size_t processes;
};

static void count_processes(struct steps_answer *answer)
{
	const struct step_row *rows = answer->rows.items;
	for (size_t i = 0; i < answer->rows.count; i++) {
		answer->jobs += i == 0 || job_compare(rows[i - 1].job, rows[i].job) != 0;
		answer->processes += i == 0 || step_row_compare_processes(&rows[i - 1], &rows[i]);
	}
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

/* Returns whether steps have not been looked for yet in some of the time, which may be full of
 * them. */
static bool is_pending(const struct steps_answer *answer)
{
	return caveats_contain(answer->rows.groups.answer.coverage, "steps_pending");
}

/* Returns whether single steps were asked for, and some of them are no longer kept. */
static bool are_gone(const struct steps_answer *answer)
{
	return caveats_contain(answer->rows.groups.answer.coverage, "records_gone");
}

static void write_verdict(struct output *output, const struct steps_answer *answer)
{
	if (answer->jobs > 1) {
		output_verdict(output, "%s have steps: choose one with --job.",
			       units_counted(answer->jobs, "job").text);
		return;
	}
	if (answer->jobs == 0) {
		if (answer->busy.count && are_gone(answer))
			output_verdict(
				output,
				"The single steps are no longer kept: leave out --list and --exact.");
		else if (answer->busy.count && is_pending(answer))
			output_verdict(output, "No step has been found yet.");
		else if (answer->busy.count)
			output_verdict(
				output,
				"There is no steady step here: nothing is marked as one, and the kernels do not repeat.");
		return;
	}
	struct mean_step mean = steps_mean(&answer->rows.all);
	struct buffer parts = {0};
	steps_append_parts(&parts, &mean);
	output_verdict(output, "A step takes %s: %s.", units_duration(mean.duration_ns).text,
		       text_finish(&parts));
	buffer_release(&parts);
}

static void remark_on_idle(struct output *output, const struct stats *steps)
{
	struct mean_step mean = steps_mean(steps);
	if (percent_of(mean.parts[STEP_IDLE], mean.duration_ns) >= IDLE_NOTABLE_PERCENT)
		output_remark(output, "'kprofctl idle' says why the GPU waits for %s of each step.",
			      units_duration(mean.parts[STEP_IDLE]).text);
}

static void write_footer(struct output *output, const struct steps_answer *answer)
{
	const struct step_rows *rows = &answer->rows;
	if (rows->count == 0)
		return;
	const char *found_by = rows->items[0].found_by ?: "";
	for (size_t i = 0; i < rows->count; i++)
		if (strcmp(found_by, rows->items[i].found_by ?: "") != 0)
			found_by = STEP_FOUND_BY_MARKS " and " STEP_FOUND_BY_KERNELS;
	uint64_t wall_ns = 0;
	for (size_t i = 0; i < answer->busy.count; i++)
		wall_ns = stats_sum(wall_ns,
				    answer->busy.items[i]->to_ns - answer->busy.items[i]->from_ns);
	struct buffer rest = {0};
	double covered_percent = percent_of(rows->all.total_ns, wall_ns);
	if (wall_ns && !is_pending(answer) && covered_percent < COVERED_LEAST_PERCENT)
		text_append_format(&rest, "; %.0f%% of the time is in none", 100 - covered_percent);
	output_remark(output, "Total: %s%s%s%s.", units_counted(rows->all.count, "whole step").text,
		      *found_by ? ", found by " : "", found_by, text_finish(&rest));
	buffer_release(&rest);
	if (answer->jobs == 1)
		remark_on_idle(output, &rows->all);
	output_remark_on_rest(output, rows->count);
}

static int finish(struct output *output, const struct filter_list *filters,
		  const struct steps_answer *answer)
{
	/* With no steps, the coverage is that of the records in which none were found. */
	Kprof__Coverage coverage = answer->rows.count ? *answer->rows.groups.answer.coverage
						      : *answer->busy.answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	caveat_list_merge(&caveats, answer->rows.groups.answer.coverage);
	filter_keys_note_ignored(filter_list_keys(filters) & steps_ignored_filters(),
				 "A step holds all of a GPU's work", &caveats);
	bool verdict_says_so = output->format == FORMAT_TABLE && answer->processes == 0;
	if (answer->busy.count > answer->processes && !verdict_says_so && !are_gone(answer)) {
		size_t count = answer->busy.count - answer->processes;
		Kprof__Caveat *caveat = caveat_list_add(
			&caveats, "no_steady_step",
			"There is no steady step%s in %zu of %zu processes, counted for each GPU.",
			is_pending(answer) ? " yet" : "", count, answer->busy.count);
		if (caveat) {
			caveat->has_count = true;
			caveat->count = count;
		}
	}
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

static int fetch(const struct invocation *invocation, enum step_rows_unit unit,
		 struct steps_answer *answer)
{
	struct session session;
	int status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	bool exact = invocation_flag(invocation, FLAG_EXACT) != NULL;
	/* The verdict and the warnings count jobs and processes, which rows of users do not have.
	 */
	bool of_users = unit == STEP_ROWS_OF_USERS;
	status = step_rows_fetch(&session, &invocation->filters,
				 of_users ? STEP_ROWS_OF_PROCESSES : unit, exact && !of_users,
				 &answer->rows);
	count_processes(answer);
	if (status == STATUS_OK && of_users) {
		step_rows_release(&answer->rows);
		status =
			step_rows_fetch(&session, &invocation->filters, unit, exact, &answer->rows);
	}
	struct filter_list filters = {0};
	if (status == STATUS_OK)
		status = filter_list_copy(&filters, &invocation->filters, steps_ignored_filters());
	if (status == STATUS_OK)
		status = busy_times_fetch(&session, &filters, false, &answer->busy);
	filter_list_release(&filters);
	return session_close(&session, status);
}

static int choose_unit(const struct invocation *invocation, enum step_rows_unit *unit)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	bool list = invocation_flag(invocation, FLAG_LIST) != NULL;
	if (by && list)
		return report_usage("--list has a row for each step, so it cannot take --by");
	if (!by)
		*unit = list ? STEP_ROWS_OF_STEPS : STEP_ROWS_OF_PROCESSES;
	else if (strcmp(by, "minute") == 0)
		*unit = STEP_ROWS_OF_MINUTES;
	else if (strcmp(by, "hour") == 0)
		*unit = STEP_ROWS_OF_HOURS;
	else if (strcmp(by, "user") == 0)
		*unit = STEP_ROWS_OF_USERS;
	else
		return report_usage("--by: steps takes minute, hour or user, not '%s'", by);
	return STATUS_OK;
}

static int show(const struct invocation *invocation, struct view *view,
		const struct steps_answer *answer, uint64_t limit)
{
	view_start(view, invocation->format, stdout);
	write_verdict(&view->output, answer);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < answer->rows.count && i < limit; i++)
		status = step_row_write(view, &answer->rows.items[i]);
	if (status == STATUS_OK) {
		write_footer(&view->output, answer);
		status = finish(&view->output, &invocation->filters, answer);
	}
	output_release(&view->output);
	if (answer->rows.count == 0 && answer->busy.count == 0)
		no_match_hint(&invocation->filters, answer->rows.groups.answer.coverage);
	return status;
}

static int run(const struct invocation *invocation)
{
	enum step_rows_unit unit;
	int status = choose_unit(invocation, &unit);
	if (status != STATUS_OK)
		return status;
	struct view view = {0};
	step_rows_view(&view, unit);

	uint64_t limit = UINT64_MAX;
	if (unit == STEP_ROWS_OF_STEPS && invocation->format == FORMAT_TABLE &&
	    isatty(STDOUT_FILENO))
		limit = TERMINAL_ROWS;
	status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	const char *sort = invocation_flag(invocation, FLAG_SORT);
	size_t column = 0;
	if (status == STATUS_OK && sort)
		status = step_rows_find_sort(&view, sort, &column);

	struct steps_answer answer = {0};
	if (status == STATUS_OK)
		status = fetch(invocation, unit, &answer);
	if (status == STATUS_OK && sort)
		step_rows_sort(&answer.rows, &view, column);
	if (status == STATUS_OK)
		status = show(invocation, &view, &answer, limit);
	step_rows_release(&answer.rows);
	busy_times_release(&answer.busy);
	return status;
}

const struct command steps_command = {
	.name = "steps",
	.summary = "how long a step takes, and where its time goes",
	.description =
		"Shows the steps of each process on each GPU. They are found from the program's\n"
		"marks or, with none, from the repetition of its kernels. COMPUTE, COMM, COPY and\n"
		"IDLE add up to the step: COMM is communication that nothing overlaps, and COPY\n"
		"is copies with no compute beside them.\n",
	.examples = "  kprofctl steps --job 4812\n"
		    "  kprofctl steps --job 4812 --list --sort duration --limit 5\n"
		    "  kprofctl steps --job 4812 --rank 3 --by minute\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
