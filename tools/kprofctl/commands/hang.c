/* Implements `kprofctl hang`, which names the ranks that a silent job is waiting for. */
#include <stdlib.h>
#include <unistd.h>

#include "proto/hangs/counts.h"
#include "proto/model/collectives.h"
#include "proto/util/array.h"
#include "proto/util/duration.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/analysis/hang/hang_text.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/json.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/view.h"

#define TERMINAL_ROWS 30
/* This many jobs get their sentences above a table. */
#define DESCRIBED_JOBS 10

enum {
	FLAG_AFTER,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_AFTER] = {"after", "DURATION",
			"a shorter silence is no hang (default: 10m, or 3s with --job)"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 30 on a terminal)"},
};

static const struct view_field fields[] = {
	{FIELD_JOB, 0, SHOWN_IF_VARIED},
	{FIELD_RANK, 0, SHOWN},
	{FIELD_HOST, 3, SHOWN_IF_VARIED},
	{FIELD_PID, 6, SHOWN},
};

static const struct output_column columns[] = {
	{"suspect", .type = CELL_BOOLEAN},
	{"role", "ROLE", .type = CELL_TEXT},
	{"communicator", "COMMUNICATOR", .type = CELL_TEXT, .dispensable = 2},
	{"issued", "ISSUED", .type = CELL_COUNT, .dispensable = 5},
	{"behind", "BEHIND", .type = CELL_COUNT},
	{"quiet_since", .type = CELL_INSTANT},
	{"quiet_ns", "QUIET", .type = CELL_DURATION, .dispensable = 4},
	{"last_operation", .type = CELL_TEXT},
	{"last_kernel", .type = CELL_TEXT},
	{NULL, "LAST KERNEL", .type = CELL_TEXT, .dispensable = 1},
	{"running", .type = CELL_BOOLEAN},
	{"reason", .type = CELL_TEXT},
};

/* A run's rows are in this sequence. */
static const struct role {
	enum hang_role role;
	const char *name;
} roles[] = {
	{HANG_SUSPECT, "suspect"}, {HANG_MAY_WAIT, "may wait"}, {HANG_UNHEARD, "unheard"},
	{HANG_WAITS, "waits"},     {HANG_LEVEL, "level"},
};

struct hang_answer {
	bool named;
	/* This has the FILTER_BIT of each filter that was given and has no effect. */
	unsigned ignored_filters;
	uint64_t limit;
	struct hangs hangs;
	/* The first this many of the hangs have rows, and each has its kernels. */
	size_t shown;
	struct groups *kernels;
};

static int write_row(struct view *view, const struct hang_run *run,
		     const struct hang_process *process, const char *role,
		     const struct groups *kernels)
{
	const Kprof__Communicator *counts = process->behind_in ?: process->waits_in ?: process->last_used;
	const Kprof__Group *group = hang_last_kernel(kernels, process);
	uint32_t operation = process->last_used->last_operation;
	bool has_operation =
		process->last_used->has_last_operation && operation < COLLECTIVE_OPERATION_COUNT;
	bool is_heard = process->role != HANG_UNHEARD;
	uint64_t since_ns = process->quiet_since_ns;
	char id[24];
	snprintf(id, sizeof(id), COMMUNICATOR_FORMAT, counts->id);
	struct buffer reason = {0};
	hang_describe_process(&reason, run, process);
	struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(process->role == HANG_SUSPECT),
		cell_text(role),
		cell_text(id),
		cell_number(hang_issued(counts)),
		is_heard ? cell_number(process->behind) : (struct cell){0},
		since_ns ? cell_number(since_ns) : (struct cell){0},
		is_heard && since_ns && since_ns <= run->until_ns
			? cell_number(run->until_ns - since_ns)
			: (struct cell){0},
		cell_text(has_operation ? collective_operation_name(operation) : NULL),
		cell_text(group ? group->kernel->name : NULL),
		cell_text(group ? group->kernel->short_name : NULL),
		is_heard ? cell_number(process->connected) : (struct cell){0},
		cell_text(text_finish(&reason)),
	};
	struct row row = {.extra = cells};
	row_set_source(&row, process->status->source);
	int status = reason.failed ? report_no_memory() : view_row(view, &row);
	buffer_release(&reason);
	return status;
}

static int write_rows(struct view *view, const struct hang_answer *answer, size_t job)
{
	const struct hang_run *run = answer->hangs.items[job].run;
	int status = STATUS_OK;
	for (const struct role *role = roles; role < roles + ARRAY_LENGTH(roles); role++)
		for (size_t i = 0; status == STATUS_OK && i < run->count; i++)
			if (run->processes[i].role == role->role &&
			    view->output.rows < answer->limit)
				status = write_row(view, run, &run->processes[i], role->name,
						   &answer->kernels[job]);
	return status;
}

/* Appends the sentences of the jobs that have rows, or if a job was named, of whatever it does. */
static void describe(struct buffer *out, const struct hang_answer *answer)
{
	const struct hangs *hangs = &answer->hangs;
	size_t count = answer->named ? hangs->count : answer->shown;
	for (size_t i = 0; i < count && i < DESCRIBED_JOBS; i++) {
		text_append(out, i ? " " : "");
		hang_describe(out, &hangs->items[i]);
	}
	if (count > DESCRIBED_JOBS)
		text_append_format(out, " There are %zu more.", count - DESCRIBED_JOBS);
	if (hangs->runs.count == 0 && hangs->sources.count)
		text_append(
			out,
			"No process has reported calls of NCCL, so a hang cannot be seen. "
			"That needs NVTX_INJECTION64_PATH and NCCL 2.25, and no import has them.");
	else if (count == 0 && !answer->named)
		text_append_format(out, "No job has had ranks behind for %s.",
				   units_duration(hangs->after_ns).text);
}

static bool is_quiet_now(const struct hang *hang)
{
	return hang->state == HANG_QUIET && hang->run->running;
}

/* A job with no rank behind has no rows in the list. It may still be stuck, so it is named. */
static void append_quiet_jobs(struct buffer *out, const struct hangs *hangs)
{
	static const struct output_column members[] = {
		{"job", .type = CELL_TEXT},
		{"namespace", .type = CELL_TEXT},
		{"quiet_since", .type = CELL_INSTANT},
		{"quiet_ns", .type = CELL_DURATION},
	};
	text_append(out, "[");
	for (size_t i = 0, listed = 0; i < hangs->count; i++) {
		const struct hang_run *run = hangs->items[i].run;
		if (!is_quiet_now(&hangs->items[i]))
			continue;
		const struct cell cells[ARRAY_LENGTH(members)] = {
			cell_text(run->job.name), cell_text(run->job.namespace),
			cell_number(run->quiet_since_ns), cell_number(hang_quiet_ns(run))};
		text_append(out, listed++ ? ", " : "");
		json_append_object(out, members, cells, ARRAY_LENGTH(members));
	}
	text_append(out, "]");
}

static void remark_on_quiet_jobs(struct output *output, const struct hangs *hangs)
{
	for (size_t i = 0, described = 0; i < hangs->count && described < DESCRIBED_JOBS; i++) {
		if (!is_quiet_now(&hangs->items[i]))
			continue;
		struct buffer text = {0};
		hang_describe(&text, &hangs->items[i]);
		output_remark(output, "%s", text_finish(&text));
		buffer_release(&text);
		described++;
	}
}

static int write_summary(struct output *output, const struct hang_answer *answer,
			 const char *verdict)
{
	static const struct output_column summary[] = {
		{"state", .type = CELL_TEXT},       {"hung_jobs", .type = CELL_COUNT},
		{"quiet_jobs", .type = CELL_COUNT}, {"after_ns", .type = CELL_DURATION},
		{"verdict", .type = CELL_TEXT},     {"quiet", .type = CELL_JSON},
	};
	const struct hangs *hangs = &answer->hangs;
	size_t hung = 0, quiet = 0;
	for (size_t i = 0; i < hangs->count; i++) {
		hung += hangs->items[i].state == HANG_HUNG && i < answer->shown;
		quiet += is_quiet_now(&hangs->items[i]);
	}
	if (answer->shown)
		output_remark(output, "%s", hang_advice(hangs->items));
	if (quiet && !answer->named) {
		output_remark(
			output,
			"Silent with no rank behind, as in a pause or with a stuck network: %s.",
			units_counted(quiet, "job").text);
		remark_on_quiet_jobs(output, hangs);
	}
	size_t rows = 0;
	for (size_t i = 0; i < answer->shown; i++)
		rows += hangs->items[i].run->count;
	output_remark_on_rest(output, rows);
	struct buffer list = {0};
	append_quiet_jobs(&list, hangs);
	const struct cell cells[ARRAY_LENGTH(summary)] = {
		cell_text(answer->named && hangs->count ? hang_state_names[hangs->items->state]
							: NULL),
		cell_number(hung),
		cell_number(quiet),
		cell_number(hangs->after_ns),
		cell_text(*verdict ? verdict : NULL),
		cell_text(text_finish(&list)),
	};
	output_object(output, "summary", summary, cells, ARRAY_LENGTH(summary));
	int status = list.failed ? report_no_memory() : STATUS_OK;
	buffer_release(&list);
	return status;
}

static int finish(struct output *output, const struct hang_answer *answer)
{
	Kprof__Coverage coverage = *answer->hangs.sources.answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	for (size_t i = 0; i < answer->shown && i < DESCRIBED_JOBS; i++) {
		const struct hang_run *run = answer->hangs.items[i].run;
		if (run->seen_ranks < run->ranks)
			source_warn_of_some_ranks(&caveats, run->job, run->seen_ranks, run->ranks,
						  true, coverage.fleet);
	}
	filter_keys_note_ignored(answer->ignored_filters, "A hang is judged by whole processes",
				 &caveats);
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish_briefly(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

static int show(const struct hang_answer *answer, enum format format)
{
	struct view view = {0};
	view_add(&view, fields, ARRAY_LENGTH(fields));
	for (size_t i = 0; i < ARRAY_LENGTH(columns); i++)
		view_add_extra(&view, columns[i]);
	view_start(&view, format, stdout);
	struct buffer verdict = {0};
	describe(&verdict, answer);
	if (verdict.length)
		output_verdict(&view.output, "%s", text_finish(&verdict));
	int status = verdict.failed ? report_no_memory() : STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < answer->shown; i++)
		status = write_rows(&view, answer, i);
	if (status == STATUS_OK)
		status = write_summary(&view.output, answer, text_finish(&verdict));
	if (status == STATUS_OK)
		status = finish(&view.output, answer);
	output_release(&view.output);
	buffer_release(&verdict);
	return status;
}

/* Without a name or a time, only what hangs now is listed. */
static int fetch(const struct session *session, const struct filter_list *filters,
		 uint64_t after_ns, struct hang_answer *answer)
{
	struct hangs *hangs = &answer->hangs;
	int status = hangs_find(session, filters, after_ns, hangs);
	bool with_ended = answer->named || filter_list_value(filters, FILTER_SINCE) ||
			  filter_list_value(filters, FILTER_UNTIL);
	answer->kernels = calloc(hangs->count + 1, sizeof(*answer->kernels));
	if (status == STATUS_OK && !answer->kernels)
		status = report_no_memory();
	for (uint64_t rows = 0; status == STATUS_OK && answer->shown < hangs->count;) {
		const struct hang *hang = &hangs->items[answer->shown];
		if (hang->state < (answer->named ? HANG_QUIET : HANG_HUNG) ||
		    !(hang->run->running || with_ended))
			break;
		if (rows < answer->limit)
			status = hang_fetch_kernels(session, hang->run,
						    &answer->kernels[answer->shown]);
		rows += hang->run->count;
		answer->shown++;
	}
	return status;
}

static int read_flags(const struct invocation *invocation, struct hang_answer *answer,
		      uint64_t *after_ns)
{
	const struct filter_list *filters = &invocation->filters;
	answer->named = filter_list_value(filters, FILTER_JOB) ||
			filter_list_value(filters, FILTER_EXACT_JOB);
	*after_ns = answer->named ? HANG_NAMED_AFTER_NS : HANG_LISTED_AFTER_NS;
	const char *after = invocation_flag(invocation, FLAG_AFTER);
	if (after && duration_parse(after, 365 * DAY_NS, after_ns) < 0)
		return report_usage(
			"--after: '%s' is not a duration of up to a year, such as 30s or 10m",
			after);
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (filter_definitions[key].scope != FILTER_SCOPE_SOURCE && key != FILTER_SINCE &&
		    key != FILTER_UNTIL)
			answer->ignored_filters |= FILTER_BIT(key);
	answer->ignored_filters &= filter_list_keys(filters);
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	answer->limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX;
	return invocation_limit(invocation, FLAG_LIMIT, &answer->limit);
}

static int run(const struct invocation *invocation)
{
	struct hang_answer answer = {0};
	uint64_t after_ns;
	struct session session;
	int status = read_flags(invocation, &answer, &after_ns);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_ANALYSE, &session);
	if (status != STATUS_OK)
		return status;
	status = session_close(&session, fetch(&session, &invocation->filters, after_ns, &answer));
	if (status == STATUS_OK)
		status = show(&answer, invocation->format);
	if (status == STATUS_OK && answer.named && answer.hangs.sources.count == 0)
		no_match_hint(&invocation->filters, answer.hangs.sources.answer.coverage);
	for (size_t i = 0; i < answer.shown; i++)
		groups_release(&answer.kernels[i]);
	free(answer.kernels);
	hangs_release(&answer.hangs);
	return status;
}

const struct command hang_command = {
	.name = "hang",
	.summary = "which jobs have stopped, and which ranks they wait for",
	.description =
		"Counts the calls of NCCL that each rank has issued. A suspect is behind in some\n"
		"communicator and ahead in none. With --job it also works after the job was\n"
		"killed. Without, it lists the jobs that hang now, and with --since also those\n"
		"that have ended. A rank that writes a checkpoint looks like a short hang.\n",
	.examples = "  kprofctl hang\n"
		    "  kprofctl hang --job 4812\n"
		    "  kprofctl hang --fleet --since 24h --after 5m\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
