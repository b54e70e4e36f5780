/* Implements `kprofctl series`, which gives statistics in equal intervals, as for a chart. */
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/timeline/axis.h"
#include "tools/kprofctl/timeline/commands.h"
#include "tools/kprofctl/views/group_rows.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/steps.h"

#define USUAL_BINS 30
#define MAX_BINS 2000
/* A longer window is not read from records, or from minutes, since that would take too long. */
#define RECORDS_WINDOW_NS (10 * MINUTE_NS)
#define MINUTES_WINDOW_NS (12 * HOUR_NS)

enum {
	FLAG_BY,
	FLAG_BINS,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BY] = {"by", "KEY,...",
		     "a series for each class, kernel, rank or other key of query"},
	[FLAG_BINS] = {"bins", "N", "about N intervals or fewer, of a round length (default: 30)"},
	[FLAG_LIMIT] = {"limit", "N", "at most N rows, or all (the default)"},
};

enum series_column {
	SERIES_RUNNING,
	SERIES_COUNT,
	SERIES_AVERAGE,
	SERIES_P50,
	SERIES_P99,
	SERIES_MAX,
	/* Each enum step_metric follows, for a series of steps. */
	SERIES_PARTS,
	SERIES_COLUMN_COUNT = SERIES_PARTS + STEP_METRIC_COUNT
};

static const struct output_column columns[SERIES_PARTS] = {
	[SERIES_RUNNING] = {"running_ns", "RUNNING", .type = CELL_DURATION},
	[SERIES_COUNT] = {"count", "COUNT", .type = CELL_COUNT},
	[SERIES_AVERAGE] = {"avg_ns", "AVG", .type = CELL_DURATION},
	[SERIES_P50] = {"p50_ns", "P50", .type = CELL_DURATION, .dispensable = 3},
	[SERIES_P99] = {"p99_ns", "P99", .type = CELL_DURATION, .dispensable = 2},
	[SERIES_MAX] = {"max_ns", "MAX", .type = CELL_DURATION, .dispensable = 1},
};

struct series {
	struct grouping grouping;
	bool of_steps;
	uint64_t bins;
	uint64_t limit;
	struct axis axis;
	uint64_t interval_ns;
	struct answer answer;
};

/* Returns the shortest length that reads well on an axis, and is at least that long. */
static uint64_t round_length_ns(uint64_t least_ns)
{
	static const struct {
		uint64_t unit_ns;
		unsigned counts[10];
	} lengths[] = {
		{MICROSECOND_NS, {1, 2, 5, 10, 20, 50, 100, 200, 500}},
		{MILLISECOND_NS, {1, 2, 5, 10, 20, 50, 100, 200, 500}},
		{SECOND_NS, {1, 2, 5, 10, 15, 30}},
		{MINUTE_NS, {1, 2, 5, 10, 15, 30}},
		{HOUR_NS, {1, 2, 3, 6, 12}},
		{24 * HOUR_NS, {1, 2, 7, 30, 100, 500, 5000}},
	};
	uint64_t length_ns = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++)
		for (const unsigned *count = lengths[i].counts; *count; count++)
			if ((length_ns = *count * lengths[i].unit_ns) >= least_ns)
				return length_ns;
	return length_ns;
}

static uint64_t choose_interval_ns(const struct series *series, bool fleet)
{
	struct axis axis = series->axis;
	uint64_t window_ns = axis.until_ns > axis.from_ns ? axis.until_ns - axis.from_ns : 1;
	uint64_t interval_ns = round_length_ns((window_ns - 1) / series->bins + 1);
	/* A node has few steps beside its kernels. */
	if (series->of_steps && !fleet)
		return interval_ns;
	if (window_ns > MINUTES_WINDOW_NS && interval_ns < HOUR_NS)
		return HOUR_NS;
	if ((fleet || window_ns >= RECORDS_WINDOW_NS) && interval_ns < MINUTE_NS)
		return MINUTE_NS;
	return interval_ns;
}

/* Asks again in minutes or hours if some of the finer data is gone. */
static int fetch(const struct session *session, const struct filter_list *filters,
		 struct series *series)
{
	char *names[GROUP_KEY_COUNT];
	for (size_t i = 0; i < series->grouping.count; i++)
		names[i] = (char *)group_key_definitions[series->grouping.keys[i]].name;
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	query.n_by = series->grouping.count;
	query.by = names;
	query.has_interval_ns = true;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_QUERY;
	request.query = &query;
	for (;;) {
		query.interval_ns = series->interval_ns;
		int status = answer_fetch(session, &request, filters, &series->answer);
		if (status != STATUS_OK)
			return status;
		const Kprof__Coverage *coverage = series->answer.coverage;
		if (series->interval_ns < MINUTE_NS && caveats_contain(coverage, "records_gone"))
			series->interval_ns = MINUTE_NS;
		else if (series->interval_ns < HOUR_NS && caveats_contain(coverage, "minutes_gone"))
			series->interval_ns = HOUR_NS;
		else
			return STATUS_OK;
		answer_release(&series->answer);
	}
}

static uint64_t start_of(const Kprof__Group *group)
{
	return group->has_hour_ns ? group->hour_ns : group->minute_ns;
}

static int by_time_and_keys(const void *left, const void *right, void *grouping)
{
	const struct group *a = left;
	const struct group *b = right;
	if (start_of(a->message) != start_of(b->message))
		return start_of(a->message) < start_of(b->message) ? -1 : 1;
	return group_rows_compare_keys(grouping, 0, a, b);
}

static int write_row(struct view *view, const Kprof__Group *group)
{
	struct stats stats;
	int rc = stats_from_message(group->statistics, &stats);
	struct cell cells[SERIES_COLUMN_COUNT] = {[SERIES_RUNNING] = cell_number(group->running_ns),
						  [SERIES_COUNT] = cell_number(stats.count)};
	if (rc == 0 && stats.count) {
		cells[SERIES_AVERAGE] = cell_number(stats_average_ns(&stats));
		cells[SERIES_P50] = cell_number(stats_percentile_ns(&stats, 50));
		cells[SERIES_P99] = cell_number(stats_percentile_ns(&stats, 99));
		cells[SERIES_MAX] = cell_number(stats.max_ns);
		struct mean_step mean = steps_mean(&stats);
		for (int metric = 0; metric < STEP_METRIC_COUNT; metric++)
			cells[SERIES_PARTS + metric] = cell_number(mean.parts[metric]);
	}
	stats_release(&stats);
	if (rc < 0)
		return report_failure("cannot read the daemon's statistics: %s", strerror(-rc));
	struct row row;
	group_rows_set_keys(&row, group);
	row.cells[FIELD_DATE] = row.cells[FIELD_START] = cell_number(start_of(group));
	row.extra = cells;
	return view_row(view, &row);
}

static int write_rows(struct view *view, struct series *series)
{
	const struct answer *answer = &series->answer;
	size_t count = 0;
	for (size_t i = 0; i < answer->count; i++)
		count += answer->replies[i]->n_groups;
	struct group *groups = calloc(count + 1, sizeof(*groups));
	if (!groups)
		return report_no_memory();
	count = 0;
	for (size_t i = 0; i < answer->count; i++)
		for (size_t j = 0; j < answer->replies[i]->n_groups; j++)
			groups[count++].message = answer->replies[i]->groups[j];
	qsort_r(groups, count, sizeof(*groups), by_time_and_keys, &series->grouping);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < count && i < series->limit; i++)
		status = write_row(view, groups[i].message);
	output_remark_on_rest(&view->output, count);
	free(groups);
	return status;
}

static void write_summary(struct output *output, const struct series *series)
{
	static const struct output_column summary[] = {{"from", .type = CELL_INSTANT},
						       {"to", .type = CELL_INSTANT},
						       {"interval_ns", .type = CELL_DURATION}};
	struct cell cells[] = {cell_number(series->axis.from_ns),
			       cell_number(series->axis.until_ns),
			       cell_number(series->interval_ns)};
	cells[0].known = cells[1].known = series->axis.from_ns < series->axis.until_ns;
	if (output->rows)
		output_remark(output, "Each interval lasts %s.",
			      units_duration(series->interval_ns).text);
	output_object(output, "summary", summary, cells, ARRAY_LENGTH(cells));
}

static int show(const struct invocation *invocation, struct series *series)
{
	static const struct view_field times[] = {{FIELD_DATE, 1, SHOWN_IF_VARIED},
						  {FIELD_START, 0, SHOWN}};
	struct view view = {0};
	view_add(&view, times, ARRAY_LENGTH(times));
	group_rows_view_keys(&view, &series->grouping, false);
	for (int i = 0; i < SERIES_PARTS; i++)
		view_add_extra(&view, columns[i]);
	for (int metric = 0; series->of_steps && metric < STEP_METRIC_COUNT; metric++)
		view_add_extra(&view, (struct output_column){step_metric_name(metric),
							     .type = CELL_COUNT});
	view_start(&view, invocation->format, stdout);
	int status = write_rows(&view, series);
	if (status == STATUS_OK) {
		write_summary(&view.output, series);
		status = output_finish(&view.output, series->answer.coverage);
	}
	if (status == STATUS_OK && view.output.rows == 0)
		no_match_hint(&invocation->filters, series->answer.coverage);
	output_release(&view.output);
	return status;
}

static int plan(const struct invocation *invocation, struct series *series)
{
	int status = invocation_limit(invocation, FLAG_BINS, &series->bins);
	if (status == STATUS_OK && series->bins > MAX_BINS)
		return report_usage("--bins: a series has at most %d intervals", MAX_BINS);
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &series->limit);
	for (size_t i = 0; status == STATUS_OK && i < invocation->use_count; i++)
		if (invocation->uses[i].flag == FLAG_BY)
			status = grouping_parse(&series->grouping, invocation->uses[i].value);
	if (grouping_has(&series->grouping, GROUP_MINUTE) ||
	    grouping_has(&series->grouping, GROUP_HOUR))
		return report_usage("--by: a series has intervals of its own, which --bins sets");
	series->of_steps = filter_list_selects_only(&invocation->filters, KPROF__KIND__KIND_STEP);
	return status;
}

static int run(const struct invocation *invocation)
{
	struct series series = {.bins = USUAL_BINS, .limit = UINT64_MAX};
	struct session session;
	int status = plan(invocation, &series);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	status = axis_find(&session, invocation, &series.axis);
	series.interval_ns = choose_interval_ns(&series, session.fleet);
	if (status == STATUS_OK)
		status = fetch(&session, &invocation->filters, &series);
	status = session_close(&session, status);
	if (status == STATUS_OK)
		status = show(invocation, &series);
	answer_release(&series.answer);
	return status;
}

const struct command series_command = {
	.name = "series",
	.summary = "statistics in equal intervals of time, as for a chart",
	.description =
		"RUNNING is the time that records ran within the interval, so a long kernel is\n"
		"shared among those that it crosses. The other columns are of the records that\n"
		"start in it. With --kind step, JSON and CSV also have the parts of a mean step.\n",
	.examples = "  kprofctl series --job 4812 --by class\n"
		    "  kprofctl series --job 4812 --kind step --by rank --bins 100 --format csv\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
