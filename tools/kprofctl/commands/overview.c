/* Implements `kprofctl overview`, which splits each GPU's wall time into busy and idle. */
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/analysis/trend/busy_by_user.h"
#include "tools/kprofctl/client/unknown_class.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/view.h"

enum {
	FLAG_BY,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BY] =
		{"by", "KEY",
		 "pid (the default): a row for each process on each GPU; gpu: a row for each "
		 "GPU, with its processes together; user, minute or hour: a row for each, with all GPUs together"},
	[FLAG_LIMIT] = {"limit", "N", "at most N rows, or all (the default)"},
};

static const struct view_field process_fields[] = {
	{FIELD_JOB, 1, SHOWN_IF_VARIED},  {FIELD_RANK, 2, SHOWN},
	{FIELD_HOST, 8, SHOWN_IF_VARIED}, {FIELD_PID, 7, SHOWN},
	{FIELD_UID, 12, SHOWN_IF_VARIED}, {FIELD_PROGRAM, 10, SHOWN},
};

/* Without ranks only the pid tells processes apart, so it stays in a narrow terminal. */
static const struct view_field needed_pid = {FIELD_PID, 2, SHOWN};

static const struct view_field gpu_fields[] = {
	{FIELD_HOST, 8, SHOWN_IF_VARIED}, {FIELD_GPU, 0, SHOWN},
	{FIELD_GPU_UUID, 0, NOT_SHOWN},   {FIELD_GPU_NAME, 11, SHOWN},
	{FIELD_JOB, 1, SHOWN_IF_VARIED},
};

enum time_column {
	TIME_FROM,
	TIME_TO,
	TIME_WALL,
	TIME_BUSY,
	TIME_BUSY_PERCENT,
	TIME_IDLE,
	TIME_COMPUTE,
	TIME_COMMUNICATION,
	TIME_EXPOSED_COMMUNICATION,
	TIME_COPY,
	TIME_EXPOSED_COPY,
	TIME_COLUMN_COUNT
};

static const struct output_column time_columns[TIME_COLUMN_COUNT] = {
	[TIME_FROM] = {"from", .type = CELL_INSTANT},
	[TIME_TO] = {"to", .type = CELL_INSTANT},
	[TIME_WALL] = {"wall_ns", "WALL", .type = CELL_DURATION},
	[TIME_BUSY] = {"busy_ns", "BUSY", .type = CELL_DURATION, .dispensable = 5},
	[TIME_BUSY_PERCENT] = {"busy_percent", "%BUSY", .type = CELL_PERCENT},
	[TIME_IDLE] = {"idle_ns", "IDLE", .type = CELL_DURATION, .dispensable = 6},
	[TIME_COMPUTE] = {"compute_ns", "COMPUTE", .type = CELL_DURATION},
	[TIME_COMMUNICATION] = {"communication_ns", "COMM", .type = CELL_DURATION},
	[TIME_EXPOSED_COMMUNICATION] = {"exposed_communication_ns", "EXPOSED",
					.type = CELL_DURATION},
	[TIME_COPY] = {"copy_ns", "COPY", .type = CELL_DURATION, .dispensable = 3},
	[TIME_EXPOSED_COPY] = {"exposed_copy_ns", .type = CELL_DURATION},
};

static void set_times(struct cell cells[TIME_COLUMN_COUNT], const Kprof__Busy *busy,
		      uint64_t wall_ns)
{
	const struct cell times[TIME_COLUMN_COUNT] = {
		[TIME_FROM] = cell_number(busy->from_ns),
		[TIME_TO] = cell_number(busy->to_ns),
		[TIME_WALL] = cell_number(wall_ns),
		[TIME_BUSY] = cell_number(busy->busy_ns),
		[TIME_BUSY_PERCENT] = cell_real(100.0 * (double)busy->busy_ns / (double)wall_ns),
		[TIME_IDLE] = cell_number(wall_ns - busy->busy_ns),
		[TIME_COMPUTE] = cell_number(busy->compute_ns),
		[TIME_COMMUNICATION] = cell_number(busy->communication_ns),
		[TIME_EXPOSED_COMMUNICATION] = cell_number(busy->exposed_communication_ns),
		[TIME_COPY] = cell_number(busy->copy_ns),
		[TIME_EXPOSED_COPY] = cell_number(busy->busy_ns - busy->compute_ns -
						  busy->exposed_communication_ns),
	};
	memcpy(cells, times, sizeof(times));
}

static int write_row(struct view *view, const Kprof__Busy *busy)
{
	struct cell times[TIME_COLUMN_COUNT];
	set_times(times, busy, busy->to_ns - busy->from_ns);
	struct row row = {.extra = times};
	row_set_source(&row, busy->source);
	row_set_device(&row, busy->gpu);
	return view_row(view, &row);
}

static void remark_on_totals(struct output *output, const struct busy_times *times)
{
	double wall_ns = 0, busy_ns = 0, compute_ns = 0, exposed_ns = 0;
	for (size_t i = 0; i < times->count; i++) {
		const Kprof__Busy *busy = times->items[i];
		wall_ns += (double)(busy->to_ns - busy->from_ns);
		busy_ns += (double)busy->busy_ns;
		compute_ns += (double)busy->compute_ns;
		exposed_ns += (double)busy->exposed_communication_ns;
	}
	if (wall_ns > 0)
		output_remark(output,
			      "Total: %.1f%% compute, %.1f%% communication that nothing overlaps "
			      "(EXPOSED), %.1f%% copies with no compute, %.1f%% idle.",
			      100 * compute_ns / wall_ns, 100 * exposed_ns / wall_ns,
			      100 * fmax(0, busy_ns - compute_ns - exposed_ns) / wall_ns,
			      100 * (wall_ns - busy_ns) / wall_ns);
}

/* With only some of the work selected, IDLE is not the GPU's. */
static int finish(struct output *output, const struct filter_list *filters,
		  const struct busy_times *times, const struct answer *kernels)
{
	Kprof__Coverage coverage = *times->answer.coverage;
	struct caveat_list caveats = {0};
	caveat_list_merge(&caveats, &coverage);
	if (times->count &&
	    (filter_list_value(filters, FILTER_KERNEL) ||
	     filter_list_value(filters, FILTER_RANGE) || filter_list_value(filters, FILTER_CLASS) ||
	     filter_list_value(filters, FILTER_KIND)))
		caveat_list_add(
			&caveats, "filtered_counts_as_idle",
			"Work that --kernel, --class, --kind or --range leaves out counts as idle.");
	if (times->count && coverage_has_dropped(&coverage))
		caveat_list_add(&caveats, "dropped_counts_as_idle",
				"The time of dropped records counts as idle.");
	unknown_class_warn(&caveats, kernels, "counts as compute");
	caveat_list_attach(&caveats, &coverage);
	int status = caveats.failed ? report_no_memory() : output_finish(output, &coverage);
	caveat_list_release(&caveats);
	return status;
}

/* Ends and releases the view, whose table has that many rows before any --limit. */
static int finish_rows(struct view *view, const struct invocation *invocation,
		       const struct busy_times *times, const struct answer *kernels, size_t rows)
{
	output_remark_on_rest(&view->output, rows);
	int status = finish(&view->output, &invocation->filters, times, kernels);
	output_release(&view->output);
	if (rows == 0)
		no_match_hint(&invocation->filters, times->answer.coverage);
	return status;
}

static int show(const struct invocation *invocation, const struct busy_times *times,
		const struct answer *kernels, bool by_gpu, uint64_t limit)
{
	struct view view = {0};
	if (!by_gpu)
		view_add(&view, process_fields, ARRAY_LENGTH(process_fields));
	bool ranked = false;
	for (size_t i = 0; i < times->count; i++)
		ranked |= times->items[i]->source->has_rank;
	if (!by_gpu && !ranked)
		view_add(&view, &needed_pid, 1);
	view_add(&view, gpu_fields, ARRAY_LENGTH(gpu_fields));
	for (int i = 0; i < TIME_COLUMN_COUNT; i++)
		view_add_extra(&view, time_columns[i]);
	view_start(&view, invocation->format, stdout);
	for (size_t i = 0; i < times->count && i < limit; i++)
		if (write_row(&view, times->items[i]) != STATUS_OK)
			break;
	remark_on_totals(&view.output, times);
	return finish_rows(&view, invocation, times, kernels, times->count);
}

static int show_trend(const struct invocation *invocation, struct busy_times *times,
		      const struct answer *kernels, uint64_t interval_ns, uint64_t limit)
{
	static const struct output_column loss_columns[] = {LOSS_COLUMNS};
	struct trend_point *points;
	ptrdiff_t count = busy_trend_make(times, interval_ns, &points);
	if (count < 0)
		return report_no_memory();
	enum field time = interval_ns == HOUR_NS ? FIELD_HOUR : FIELD_MINUTE;
	struct view view = {0};
	view_add(&view, &(struct view_field){time, 0, SHOWN}, 1);
	view_add_extra(&view, (struct output_column){"gpu_count", "GPUS", CELL_COUNT,
						     .dispensable = 4, .only_if_varied = true});
	for (int i = 0; i < TIME_COLUMN_COUNT; i++)
		view_add_extra(&view, time_columns[i]);
	for (int i = 0; i < LOSS_COLUMN_COUNT; i++) {
		struct output_column column = loss_columns[i];
		column.only_if_nonzero = true;
		view_add_extra(&view, column);
	}
	view_start(&view, invocation->format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < (size_t)count && i < limit; i++) {
		struct cell cells[1 + TIME_COLUMN_COUNT + LOSS_COLUMN_COUNT] = {
			cell_number(points[i].gpus)};
		set_times(&cells[1], &points[i].sum, points[i].wall_ns);
		memcpy(&cells[1 + TIME_COLUMN_COUNT], points[i].losses, sizeof(points[i].losses));
		struct row row = {.extra = cells};
		row.cells[time] = CELL_OF(&points[i].sum, interval_start_ns);
		status = view_row(&view, &row);
	}
	free(points);
	remark_on_totals(&view.output, times);
	return finish_rows(&view, invocation, times, kernels, (size_t)count);
}

/* The rows of processes would count a shared GPU twice, so there is no line of totals. */
static int show_users(const struct invocation *invocation, const struct busy_times *times,
		      const struct busy_by_user *users, const struct answer *kernels,
		      uint64_t limit)
{
	struct view view = {0};
	view_add(&view, user_fields, USER_FIELD_COUNT);
	view_add_extra(&view, (struct output_column){"gpu_count", "GPUS", .type = CELL_COUNT});
	for (int i = 0; i < TIME_COLUMN_COUNT; i++)
		view_add_extra(&view, time_columns[i]);
	view_start(&view, invocation->format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < users->count && i < limit; i++) {
		const struct trend_point *user = &users->items[i];
		struct cell cells[1 + TIME_COLUMN_COUNT] = {cell_number(user->gpus)};
		set_times(&cells[1], &user->sum, user->wall_ns);
		struct row row = {.extra = cells};
		row_set_user(&row, user->sum.source->uid);
		status = view_row(&view, &row);
	}
	Kprof__Coverage coverage = *times->answer.coverage;
	caveat_list_attach(&users->caveats, &coverage);
	struct busy_times all = *times;
	all.answer.coverage = &coverage;
	return finish_rows(&view, invocation, &all, kernels, users->count);
}

static int run(const struct invocation *invocation)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	bool by_gpu = by && strcmp(by, "gpu") == 0;
	uint64_t interval_ns = by && strcmp(by, "minute") == 0 ? MINUTE_NS : 0;
	if (by && strcmp(by, "hour") == 0)
		interval_ns = HOUR_NS;
	bool by_user = by && strcmp(by, "user") == 0;
	if (by && !by_gpu && !by_user && !interval_ns && strcmp(by, "pid") != 0)
		return report_usage("--by: overview takes pid, gpu, user, minute or hour, not '%s'",
				    by);
	struct session session;
	uint64_t limit = UINT64_MAX;
	int status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	struct busy_times times;
	struct answer kernels = {0};
	status = busy_times_fetch_series(&session, &invocation->filters, by_gpu || interval_ns,
					 interval_ns, &times);
	if (status == STATUS_OK && times.count)
		status = unknown_class_fetch(&session, &invocation->filters, &kernels);
	struct busy_by_user users = {0};
	if (status == STATUS_OK && by_user)
		status = busy_by_user_make(&session, &invocation->filters, &times, &users);
	status = session_close(&session, status);
	if (status == STATUS_OK && by_user)
		status = show_users(invocation, &times, &users, &kernels, limit);
	else if (status == STATUS_OK)
		status = interval_ns ? show_trend(invocation, &times, &kernels, interval_ns, limit)
				     : show(invocation, &times, &kernels, by_gpu, limit);
	busy_by_user_release(&users);
	answer_release(&kernels);
	busy_times_release(&times);
	return status;
}

const struct command overview_command = {
	.name = "overview",
	.summary = "where each GPU's time goes: compute, communication, copies, idle",
	.description =
		"Splits wall time into busy and idle. BUSY is the time in which at least one\n"
		"kernel, copy or memset ran. COMPUTE, COMM and COPY count one class each, and\n"
		"may overlap. EXPOSED is communication that nothing overlaps.\n",
	.examples = "  kprofctl overview --job 4812\n"
		    "  kprofctl overview --by gpu --since 1h\n"
		    "  kprofctl overview --by user --since 7d\n"
		    "  kprofctl overview --by hour --job 4812\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
