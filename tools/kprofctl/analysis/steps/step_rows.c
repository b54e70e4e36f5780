/* Makes the same rows from groups of steps and from single records, so both have the same fields.
 */
#include "tools/kprofctl/analysis/steps/step_rows.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/util/array.h"
#include "proto/util/suggest.h"
#include "tools/kprofctl/output/report.h"

static const struct view_field process_fields[] = {
	{FIELD_JOB, 1, SHOWN_IF_VARIED},  {FIELD_RANK, 2, SHOWN_IF_VARIED},
	{FIELD_HOST, 9, SHOWN_IF_VARIED}, {FIELD_PID, 7, SHOWN_IF_VARIED},
	{FIELD_GPU, 4, SHOWN_IF_VARIED},  {FIELD_GPU_UUID, 0, NOT_SHOWN},
	{FIELD_GPU_NAME, 0, NOT_SHOWN},
};

enum step_column {
	COLUMN_FOUND_BY,
	COLUMN_STEPS,
	COLUMN_AVERAGE,
	COLUMN_P50,
	COLUMN_P90,
	COLUMN_P99,
	COLUMN_MAX,
	/* Each enum step_metric follows. */
	COLUMN_METRICS,
	STEP_COLUMN_COUNT = COLUMN_METRICS + STEP_METRIC_COUNT
};

/* A metric's column gets its key from the metric's name. */
static const struct output_column step_columns[STEP_COLUMN_COUNT] = {
	[COLUMN_FOUND_BY] = {"found_by", "FOUND BY", .type = CELL_TEXT, .dispensable = 8,
			     .only_if_varied = true},
	[COLUMN_STEPS] = {"steps", "STEPS", .type = CELL_COUNT},
	[COLUMN_AVERAGE] = {"avg_ns", "AVG", .type = CELL_DURATION},
	[COLUMN_P50] = {"p50_ns", "P50", .type = CELL_DURATION, .dispensable = 6},
	[COLUMN_P90] = {"p90_ns", NULL, .type = CELL_DURATION},
	[COLUMN_P99] = {"p99_ns", "P99", .type = CELL_DURATION, .dispensable = 3},
	[COLUMN_MAX] = {"max_ns", NULL, .type = CELL_DURATION},
	[COLUMN_METRICS + STEP_COMPUTE] = {.heading = "COMPUTE"},
	[COLUMN_METRICS + STEP_EXPOSED_COMMUNICATION] = {.heading = "COMM"},
	[COLUMN_METRICS + STEP_EXPOSED_COPY] = {.heading = "COPY"},
	[COLUMN_METRICS + STEP_IDLE] = {.heading = "IDLE"},
};

void step_rows_view(struct view *view, enum step_rows_unit unit)
{
	static const struct view_field single_fields[] = {{FIELD_DATE, 3, SHOWN_IF_VARIED},
							  {FIELD_START, 0, SHOWN},
							  {FIELD_DURATION, 0, SHOWN}};
	if (unit == STEP_ROWS_OF_USERS)
		view_add(view, user_fields, USER_FIELD_COUNT);
	else
		view_add(view, process_fields, ARRAY_LENGTH(process_fields));
	if (unit == STEP_ROWS_OF_MINUTES)
		view_add(view, &(struct view_field){FIELD_MINUTE, 0, SHOWN}, 1);
	if (unit == STEP_ROWS_OF_HOURS)
		view_add(view, &(struct view_field){FIELD_HOUR, 0, SHOWN}, 1);
	if (unit == STEP_ROWS_OF_STEPS)
		view_add(view, single_fields, ARRAY_LENGTH(single_fields));
	for (int i = 0; i < STEP_COLUMN_COUNT; i++) {
		struct output_column column = step_columns[i];
		if (i >= COLUMN_METRICS) {
			column.key = step_metric_name(i - COLUMN_METRICS);
			column.type =
				i == COLUMN_METRICS + STEP_KERNELS ? CELL_COUNT : CELL_DURATION;
		}
		if (unit == STEP_ROWS_OF_STEPS && i >= COLUMN_STEPS && i <= COLUMN_MAX)
			column.heading = NULL;
		view_add_extra(view, column);
	}
}

static void fill(const struct step_row *from, struct row *row, struct cell *extra)
{
	*row = (struct row){.extra = extra};
	row_set_job(row, from->job);
	row->cells[FIELD_RANK] = from->rank;
	row->cells[FIELD_HOST] = cell_text(from->host);
	row->cells[FIELD_PID] = from->pid;
	if (from->uid.known)
		row_set_user(row, (uint32_t)from->uid.number);
	row_set_device(row, from->gpu);
	row->cells[FIELD_MINUTE] = row->cells[FIELD_HOUR] = from->time;
	row->cells[FIELD_DATE] = row->cells[FIELD_START] = from->time;
	row->cells[FIELD_DURATION] = extra[COLUMN_AVERAGE] = cell_number(from->mean.duration_ns);
	extra[COLUMN_FOUND_BY] = cell_text(from->found_by);
	extra[COLUMN_STEPS] = cell_number(from->mean.count);
	extra[COLUMN_MAX] = cell_number(from->max_ns);
	for (int i = 0; i < STATS_PERCENTILE_COUNT; i++)
		extra[COLUMN_P50 + i] = cell_number(from->percentiles_ns[i]);
	for (int metric = 0; metric < STEP_METRIC_COUNT; metric++)
		extra[COLUMN_METRICS + metric] = cell_number(from->mean.parts[metric]);
}

int step_row_write(struct view *view, const struct step_row *row)
{
	struct row cells;
	struct cell extra[STEP_COLUMN_COUNT];
	fill(row, &cells, extra);
	return view_row(view, &cells);
}

static int compare_texts(const char *a, const char *b)
{
	struct cell cells[] = {cell_text(a), cell_text(b)};
	return cell_compare(CELL_TEXT, &cells[0], &cells[1]);
}

int step_row_compare_processes(const struct step_row *a, const struct step_row *b)
{
	struct cell gpus[] = {CELL_OF(a->gpu, index), CELL_OF(b->gpu, index)};
	int order = job_compare(a->job, b->job);
	order = order ?: cell_compare(CELL_NUMBER, &a->rank, &b->rank);
	order = order ?: compare_texts(a->host, b->host);
	order = order ?: cell_compare(CELL_NUMBER, &gpus[0], &gpus[1]);
	order = order ?: cell_compare(CELL_NUMBER, &a->pid, &b->pid);
	return order ?: compare_texts(a->gpu ? a->gpu->uuid : NULL, b->gpu ? b->gpu->uuid : NULL);
}

static int by_process_and_time(const void *left, const void *right)
{
	const struct step_row *a = left;
	const struct step_row *b = right;
	int order = cell_compare(CELL_NUMBER, &a->uid, &b->uid);
	order = order ?: step_row_compare_processes(a, b);
	order = order ?: cell_compare(CELL_INSTANT, &a->time, &b->time);
	return order ?: compare_texts(a->found_by, b->found_by);
}

/* Returns whether `name` is the column's heading or its key, with or without the unit. */
static bool is_called(const struct output_column *column, const char *name)
{
	size_t length = strlen(name);
	if (column->heading && strcasecmp(name, column->heading) == 0)
		return true;
	return column->key && strncasecmp(name, column->key, length) == 0 &&
	       (!column->key[length] || strcmp(column->key + length, "_ns") == 0);
}

int step_rows_find_sort(const struct view *view, const char *name, size_t *column)
{
	struct suggestion suggestion = {.typed = name};
	/* A row of several steps has no duration of its own, so the word means their mean. */
	const char *wanted = name;
	if (is_called(&field_columns[FIELD_DURATION], name))
		wanted = step_columns[COLUMN_AVERAGE].key;
	for (*column = 0; *column < view->count + view->extra_count; ++*column) {
		if (is_called(&view->columns[*column], wanted))
			return STATUS_OK;
		if (view->columns[*column].key)
			suggestion_consider(&suggestion, view->columns[*column].key);
	}
	return report_usage("--sort: this answer has no column '%s'%s", name,
			    suggestion.best ? suggestion_text(&suggestion, "")
					    : "; try duration, p99, compute, comm, copy or idle");
}

struct sorting {
	const struct view *view;
	size_t column;
};

static struct cell sorted_cell(const struct sorting *sorting, const struct step_row *from)
{
	struct row row;
	struct cell extra[STEP_COLUMN_COUNT];
	fill(from, &row, extra);
	if (sorting->column < sorting->view->count)
		return row.cells[sorting->view->fields[sorting->column]];
	return extra[sorting->column - sorting->view->count];
}

static int by_column(const void *left, const void *right, void *context)
{
	const struct sorting *sorting = context;
	enum cell_type type = sorting->view->columns[sorting->column].type;
	struct cell a = sorted_cell(sorting, left);
	struct cell b = sorted_cell(sorting, right);
	int order = cell_compare(type, &a, &b);
	if (type == CELL_DURATION || type == CELL_COUNT)
		order = -order;
	return order ?: by_process_and_time(left, right);
}

void step_rows_sort(struct step_rows *rows, const struct view *view, size_t column)
{
	if (rows->count)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), by_column,
			&(struct sorting){view, column});
}

/* Completes a row with the statistics of its steps, and appends it. */
static int add_row(struct step_rows *rows, struct step_row row, const struct stats *steps,
		   const uint64_t *exact_percentiles_ns)
{
	row.mean = steps_mean(steps);
	row.max_ns = steps->max_ns;
	for (int i = 0; i < STATS_PERCENTILE_COUNT; i++)
		row.percentiles_ns[i] = exact_percentiles_ns
						? exact_percentiles_ns[i]
						: stats_percentile_ns(steps, stats_percentiles[i]);
	if (ARRAY_RESERVE(rows->items, rows->capacity, rows->count + 1) < 0 ||
	    stats_merge(&rows->all, steps) < 0)
		return report_no_memory();
	rows->items[rows->count++] = row;
	return STATUS_OK;
}

static int fetch_groups(const struct session *session, const struct filter_list *filters,
			bool exact, struct step_rows *rows)
{
	struct grouping grouping = STEPS_BY_PROCESS;
	grouping.keys[grouping.count++] = GROUP_KERNEL;
	if (rows->unit == STEP_ROWS_OF_USERS)
		grouping = (struct grouping){{GROUP_USER}, 1};
	if (rows->unit == STEP_ROWS_OF_MINUTES)
		grouping.keys[grouping.count++] = GROUP_MINUTE;
	if (rows->unit == STEP_ROWS_OF_HOURS)
		grouping.keys[grouping.count++] = GROUP_HOUR;
	int status = steps_fetch(session, filters, &grouping, exact, &rows->groups);
	for (size_t i = 0; status == STATUS_OK && i < rows->groups.count; i++) {
		const Kprof__Group *group = rows->groups.items[i].message;
		struct step_row row = {
			.job = job_of_group(group),
			.host = group->host,
			.gpu = group->gpu,
			.rank = CELL_OF(group, rank),
			.pid = CELL_OF(group, pid),
			.uid = CELL_OF(group, uid),
			.found_by = group->kernel ? group->kernel->name : NULL,
			.time = group->has_hour_ns ? CELL_OF(group, hour_ns)
						   : CELL_OF(group, minute_ns),
		};
		bool has_exact = group->n_exact_percentiles_ns == STATS_PERCENTILE_COUNT;
		status = add_row(rows, row, &rows->groups.items[i].stats,
				 has_exact ? group->exact_percentiles_ns : NULL);
	}
	return status;
}

static int add_record(struct step_rows *rows, const Kprof__Records *records,
		      const Kprof__Record *record)
{
	if (record->kernel >= records->n_kernels || record->source >= records->n_sources ||
	    (record->has_device && record->device >= records->n_devices))
		return report_failure("the daemon sent a step with an unknown name, source or GPU");
	const Kprof__Source *source = records->sources[record->source];
	struct step_row row = {
		.job = job_of_source(source),
		.host = source->host,
		.gpu = record->has_device ? records->devices[record->device] : NULL,
		.rank = CELL_OF(source, rank),
		.pid = CELL_OF(source, pid),
		.found_by = records->kernels[record->kernel]->name,
		.time = cell_number(record->start_ns),
	};
	struct stats step = {0};
	int rc = stats_add(&step, record->duration_ns);
	for (size_t i = 0; rc == 0 && i < record->n_metrics; i++)
		rc = stats_add_metric(&step, record->metrics[i]->name, 1,
				      record->metrics[i]->value);
	uint64_t percentiles_ns[STATS_PERCENTILE_COUNT];
	for (int i = 0; i < STATS_PERCENTILE_COUNT; i++)
		percentiles_ns[i] = record->duration_ns;
	int status = rc < 0 ? report_no_memory() : add_row(rows, row, &step, percentiles_ns);
	stats_release(&step);
	return status;
}

/* Keeps the reply for the texts that rows borrow, but not its records, which are large. */
static int take_records(void *context, Kprof__Reply **reply)
{
	struct step_rows *rows = context;
	struct answer *answer = &rows->groups.answer;
	if (ARRAY_RESERVE(answer->replies, answer->capacity, answer->count + 1) < 0)
		return report_no_memory();
	Kprof__Records *records = (*reply)->records;
	answer->coverage = (*reply)->coverage;
	answer->replies[answer->count++] = *reply;
	*reply = NULL;

	int status = STATUS_OK;
	while (records && records->n_records && status == STATUS_OK) {
		Kprof__Record *record = records->records[--records->n_records];
		status = add_record(rows, records, record);
		protobuf_c_message_free_unpacked(&record->base, NULL);
	}
	return status;
}

static int fetch_records(const struct session *session, const struct filter_list *filters,
			 struct step_rows *rows)
{
	Kprof__TraceRequest wanted = KPROF__TRACE_REQUEST__INIT;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_TRACE;
	request.trace = &wanted;
	struct filter_list of_steps = {0};
	int status = steps_filters(filters, &of_steps);
	if (status == STATUS_OK)
		status = session_request(session, &request, &of_steps, take_records, rows);
	filter_list_release(&of_steps);
	return status;
}

int step_rows_fetch(const struct session *session, const struct filter_list *filters,
		    enum step_rows_unit unit, bool exact, struct step_rows *rows)
{
	*rows = (struct step_rows){.unit = unit};
	int status = unit == STEP_ROWS_OF_STEPS ? fetch_records(session, filters, rows)
						: fetch_groups(session, filters, exact, rows);
	if (rows->count)
		qsort(rows->items, rows->count, sizeof(*rows->items), by_process_and_time);
	return status;
}

void step_rows_release(struct step_rows *rows)
{
	free(rows->items);
	stats_release(&rows->all);
	groups_release(&rows->groups);
	*rows = (struct step_rows){0};
}
