/* Implements `kprofctl jobs`, which says who uses the GPUs and who wastes them. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tools/kprofctl/analysis/explain/explanation_text.h"
#include "tools/kprofctl/analysis/hang/hangs.h"
#include "tools/kprofctl/analysis/jobs/job_cells.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"

#define TERMINAL_ROWS 30
#define COLUMN_COUNT (JOB_COLUMN_COUNT + FINDING_COLUMN_COUNT)

enum {
	FLAG_SORT,
	FLAG_LIMIT,
	FLAG_FINDINGS
};

static const struct flag flags[] = {
	[FLAG_SORT] = {"sort", "COLUMN",
		       "idle (the default), gpu, busy, step, gpus, hosts, from, to, job, user, "
		       "state or lost"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 30 on a terminal)"},
	[FLAG_FINDINGS] = {"findings", NULL,
			   "add each job's top finding from explain, and sort by what it loses"},
};

static const struct job_sort {
	const char *name;
	enum job_column column;
	bool largest_first;
} sorts[] = {
	{"idle", JOB_IDLE, true},          {"lost", JOB_IDLE, true},  {"gpu", JOB_GPU_TIME, true},
	{"busy", JOB_BUSY_PERCENT, false}, {"step", JOB_STEP, true},  {"gpus", JOB_GPUS, true},
	{"hosts", JOB_HOSTS, true},        {"from", JOB_FROM, true},  {"to", JOB_TO, true},
	{"job", JOB_NAME, false},          {"user", JOB_USER, false}, {"state", JOB_STATE, false},
};

/* This one sorts by the top finding, and by its column only among jobs that have none. */
static const struct job_sort *const by_loss = &sorts[1];

struct job_row {
	const struct listed_job *job;
	struct job_cells cells;
	struct explanation explanation;
};

struct jobs_answer {
	const struct job_sort *sort;
	uint64_t limit;
	bool with_findings;
	struct job_list list;
	/* There is one for each job of the list. */
	struct job_row *rows;
};

/* A column may also be named by its field or its heading. */
static int find_sort(const char *name, const struct job_sort **sort)
{
	for (*sort = sorts; *sort < sorts + ARRAY_LENGTH(sorts); ++*sort)
		if (strcasecmp(name, (*sort)->name) == 0 ||
		    strcasecmp(name, *sort == by_loss ? finding_columns[FINDING_LOST].key
						      : job_columns[(*sort)->column].key) == 0)
			return STATUS_OK;
	return report_usage("--sort: jobs takes %s, not '%s'", flags[FLAG_SORT].help, name);
}

static int compare_findings(const struct explanation *a, const struct explanation *b)
{
	if (!a->count || !b->count)
		return !a->count - !b->count;
	return finding_compare(a->findings, b->findings);
}

static int by_column(const void *left, const void *right, void *context)
{
	const struct job_row *a = left, *b = right;
	const struct job_sort *sort = context;
	const struct cell *first = &a->cells.cells[sort->column];
	const struct cell *second = &b->cells.cells[sort->column];
	int order = cell_compare(job_columns[sort->column].type, first, second);
	if (sort->largest_first && first->known && second->known)
		order = -order;
	if (sort == by_loss)
		order = compare_findings(&a->explanation, &b->explanation) ?: order;
	/* The list is sorted by name, with numbers in their order. */
	return order && sort->column != JOB_NAME ? order : (a->job > b->job) - (a->job < b->job);
}

/* A hang comes first however little it has cost so far, so such a job must not be passed over. */
static bool may_hang(const struct listed_job *job)
{
	return job->has_communicators && job->time.gpus &&
	       job->stopped_ns / job->time.gpus >= HANG_LISTED_AFTER_NS / 2;
}

/* Most findings lie in time with no compute, so these jobs are the likeliest to lose most. */
static int by_time_with_no_compute(const void *left, const void *right)
{
	const struct job_row *rows[] = {left, right};
	if (may_hang(rows[0]->job) != may_hang(rows[1]->job))
		return may_hang(rows[0]->job) ? -1 : 1;
	uint64_t times_ns[2];
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		const struct gpu_time *time = &rows[i]->job->time;
		times_ns[i] = time->idle_ns + time->communication_ns + time->copy_ns;
	}
	return (times_ns[0] < times_ns[1]) - (times_ns[0] > times_ns[1]);
}

static int explain_rows(const struct session *session, const struct invocation *invocation,
			struct jobs_answer *answer, size_t count)
{
	struct explanation **explanations = calloc(count + 1, sizeof(struct explanation *));
	if (!explanations)
		return report_no_memory();
	for (size_t i = 0; i < count; i++) {
		explanations[i] = &answer->rows[i].explanation;
		explanations[i]->job = answer->rows[i].job;
	}
	int status = explanations_make(session, invocation, &answer->list, explanations, count);
	free(explanations);
	return status;
}

/* A finding takes several requests, so only the jobs that are shown get one. */
static int make_rows(const struct session *session, const struct invocation *invocation,
		     struct jobs_answer *answer)
{
	size_t count = answer->list.count, shown = MIN(count, answer->limit);
	struct job_row *rows = answer->rows = calloc(count + 1, sizeof(*rows));
	int status = rows ? STATUS_OK : report_no_memory();
	for (size_t i = 0; status == STATUS_OK && i < count; i++) {
		rows[i].job = &answer->list.items[i];
		status = job_cells_fill(rows[i].job, &rows[i].cells);
	}
	if (status != STATUS_OK)
		return status;
	if (answer->sort == by_loss)
		qsort(rows, count, sizeof(*rows), by_time_with_no_compute);
	else
		qsort_r(rows, count, sizeof(*rows), by_column, (void *)answer->sort);
	if (answer->with_findings)
		status = explain_rows(session, invocation, answer, shown);
	qsort_r(rows, shown, sizeof(*rows), by_column, (void *)answer->sort);
	return status;
}

static void write_totals(struct output *output, const struct job_list *list)
{
	static const struct output_column columns[] = {
		{"jobs", .type = CELL_COUNT},
		{"gpu_ns", .type = CELL_DURATION},
		{"idle_ns", .type = CELL_DURATION},
	};
	uint64_t gpu_ns = 0, idle_ns = 0;
	for (size_t i = 0; i < list->count; i++) {
		gpu_ns = stats_sum(gpu_ns, list->items[i].time.wall_ns);
		idle_ns = stats_sum(idle_ns, list->items[i].time.idle_ns);
	}
	if (gpu_ns)
		output_remark(
			output,
			"Total: %s of GPU time in %s, %.0f%% idle; 'kprofctl explain' says why.",
			units_duration(gpu_ns).text, units_counted(list->count, "job").text,
			100 * (double)idle_ns / (double)gpu_ns);
	output_remark_on_rest(output, list->count);
	const struct cell cells[] = {cell_number(list->count), cell_number(gpu_ns),
				     cell_number(idle_ns)};
	output_object(output, "summary", columns, cells, ARRAY_LENGTH(columns));
}

static int show(const struct invocation *invocation, const struct jobs_answer *answer)
{
	struct output_column columns[COLUMN_COUNT];
	memcpy(columns, job_columns, sizeof(job_columns));
	memcpy(&columns[JOB_COLUMN_COUNT], finding_columns, sizeof(finding_columns));
	if (invocation->format == FORMAT_CSV)
		columns[JOB_SELECT].key = NULL;
	struct output output;
	output_start(&output, invocation->format, stdout, columns,
		     answer->with_findings ? COLUMN_COUNT : JOB_COLUMN_COUNT);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < MIN(answer->list.count, answer->limit); i++) {
		const struct job_row *row = &answer->rows[i];
		struct cell cells[COLUMN_COUNT] = {0};
		memcpy(cells, row->cells.cells, sizeof(row->cells.cells));
		if (row->explanation.count)
			finding_cells(&row->explanation, 0, &cells[JOB_COLUMN_COUNT]);
		status = output_row(&output, cells);
	}
	write_totals(&output, &answer->list);
	if (status == STATUS_OK)
		status = output_finish(&output, &answer->list.coverage);
	output_release(&output);
	if (answer->list.count == 0)
		no_match_hint(&answer->list.filters, &answer->list.coverage);
	return status;
}

static int run(const struct invocation *invocation)
{
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	struct jobs_answer answer = {.limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX,
				     .with_findings = invocation_flag(invocation, FLAG_FINDINGS)};
	const char *sort = invocation_flag(invocation, FLAG_SORT);
	answer.sort = answer.with_findings ? by_loss : sorts;
	struct session session;
	int status = sort ? find_sort(sort, &answer.sort) : STATUS_OK;
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &answer.limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_ANALYSE, &session);
	if (status != STATUS_OK)
		return status;

	answer.with_findings |= answer.sort == by_loss;
	status = job_list_fetch(&session, &invocation->filters, &answer.list);
	if (status == STATUS_OK)
		status = make_rows(&session, invocation, &answer);
	status = session_close(&session, status);
	if (status == STATUS_OK && answer.rows)
		status = show(invocation, &answer);
	for (size_t i = 0; answer.rows && i < answer.list.count; i++) {
		job_cells_release(&answer.rows[i].cells);
		explanation_release(&answer.rows[i].explanation);
	}
	free(answer.rows);
	job_list_release(&answer.list);
	return status;
}

const struct command jobs_command = {
	.name = "jobs",
	.summary = "who uses the GPUs and who wastes them, job by job",
	.description =
		"Shows a row for each job, each task of an array, and each process with no job.\n"
		"GPU-H counts a GPU from the job's first record on it to its last, or for as long\n"
		"as it runs. IDLE-H is the part in which nothing ran. Time that was not traced is\n"
		"neither busy nor idle.\n",
	.examples = "  kprofctl jobs --since 7d\n"
		    "  kprofctl jobs --findings --limit 10\n"
		    "  kprofctl jobs --fleet --since 24h --sort busy\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
