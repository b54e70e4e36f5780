/*
 * Single steps are matched to those of the rank that has the most, by their start. The clocks of
 * two hosts may differ by more than a step. But ranks that wait for each other have long and short
 * steps together, so a rank's steps are moved if that makes their durations agree much better.
 */
#include "tools/kprofctl/analysis/stragglers/measures/step_series.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A rank's steps are moved by at most this many steps, and this much time. */
#define MAX_SHIFT_STEPS 100
#define MAX_SKEW_NS (2 * SECOND_NS)
/* With fewer steps to compare, durations may agree by chance. */
#define LEAST_SHIFT_STEPS 8

void step_time_add(struct step_time *time, const struct mean_step *steps)
{
	double count = (double)steps->count;
	time->steps += count;
	time->work_ns +=
		count * (double)(steps->parts[STEP_COMPUTE] + steps->parts[STEP_EXPOSED_COPY]);
	time->idle_ns += count * (double)steps->parts[STEP_IDLE];
	time->wait_ns += count * (double)steps->parts[STEP_EXPOSED_COMMUNICATION];
}

int select_job_span(const struct filter_list *filters, struct job job, struct time_span span,
		    struct filter_list *selected)
{
	int status = filter_list_copy(selected, filters, 0);
	if (status == STATUS_OK && job.name)
		status = filter_list_add_job(selected, job);
	if (status == STATUS_OK && span.since_ns)
		status = filter_list_add(selected, FILTER_SINCE, units_rfc3339(span.since_ns).text,
					 0);
	if (status == STATUS_OK && span.until_ns)
		status = filter_list_add(selected, FILTER_UNTIL, units_rfc3339(span.until_ns).text,
					 0);
	return status;
}

/* A row of the answer, with the member that it belongs to. */
struct placed_row {
	size_t member;
	uint64_t time_ns;
	/* This is the mean of its steps, and `sums` are over all of them. */
	uint64_t duration_ns;
	struct step_time sums;
};

static struct placed_row place_row(size_t member, uint64_t time_ns, const struct mean_step *mean)
{
	struct placed_row row = {member, time_ns, .duration_ns = mean->duration_ns};
	step_time_add(&row.sums, mean);
	return row;
}

struct run {
	const struct placed_row *rows;
	size_t count;
};

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct placed_row *)a)->time_ns,
		       ((const struct placed_row *)b)->time_ns);
}

static int compare_members_and_times(const void *a, const void *b)
{
	return COMPARE(((const struct placed_row *)a)->member,
		       ((const struct placed_row *)b)->member)
		       ?: compare_times(a, b);
}

static size_t place_steps(const struct step_rows *rows, const struct members *members,
			  struct placed_row *placed)
{
	size_t count = 0;
	for (const struct step_row *row = rows->items; row < rows->items + rows->count; row++) {
		if (!row->rank.known || !row->time.known)
			continue;
		ptrdiff_t member = members_find_rank(members, row->job, (uint32_t)row->rank.number);
		if (member >= 0)
			placed[count++] = place_row((size_t)member, row->time.number, &row->mean);
	}
	return count;
}

/* Makes an interval of each row, but for those that start early in the one before. */
static bool make_intervals(struct step_series *series, struct run run, uint64_t period_ns)
{
	series->intervals = calloc(run.count + 1, sizeof(*series->intervals));
	if (!series->intervals)
		return false;
	uint64_t earliest_ns = 0;
	for (size_t i = 0; i < run.count; i++) {
		const struct placed_row *row = &run.rows[i];
		if (row->time_ns < earliest_ns)
			continue;
		uint64_t lasts_ns = period_ns ?: row->duration_ns;
		series->intervals[series->count++] =
			(struct time_span){row->time_ns, row->time_ns + lasts_ns};
		earliest_ns = row->time_ns + lasts_ns / 2;
	}
	series->times = calloc(series->count * series->ranks + 1, sizeof(*series->times));
	return series->times != NULL;
}

static double offset_ns(const struct step_series *series, size_t interval, uint64_t time_ns)
{
	return (double)(int64_t)(time_ns - series->intervals[interval].since_ns);
}

static double length_ns(const struct step_series *series, size_t interval)
{
	return (double)(series->intervals[interval].until_ns -
			series->intervals[interval].since_ns);
}

/* Returns the interval whose start is nearest to a time. There must be one. */
static size_t nearest_interval(const struct step_series *series, uint64_t time_ns)
{
	size_t low = 0, high = series->count - 1;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (offset_ns(series, middle, time_ns) > -offset_ns(series, middle + 1, time_ns))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the interval of a row whose clock is `skew_ns` ahead, or -1 if it has none. */
static ptrdiff_t interval_of(const struct step_series *series, const struct placed_row *row,
			     double skew_ns)
{
	uint64_t time_ns = row->time_ns - (uint64_t)(int64_t)skew_ns;
	size_t interval = nearest_interval(series, time_ns);
	return fabs(offset_ns(series, interval, time_ns)) <= length_ns(series, interval) / 2
		       ? (ptrdiff_t)interval
		       : -1;
}

/* Returns the mean difference between the durations of matched steps, if enough of them match. */
static double disagreement_ns(const struct step_series *series, struct run run, double skew_ns)
{
	double sum_ns = 0;
	size_t matched = 0;
	for (const struct placed_row *row = run.rows; row < run.rows + run.count; row++) {
		ptrdiff_t interval = interval_of(series, row, skew_ns);
		if (interval < 0)
			continue;
		sum_ns += fabs((double)row->duration_ns - length_ns(series, (size_t)interval));
		matched++;
	}
	return matched >= LEAST_SHIFT_STEPS && 2 * matched > run.count ? sum_ns / (double)matched
								       : INFINITY;
}

static double find_skew_ns(const struct step_series *series, struct run run)
{
	uint64_t middle_ns = run.rows[run.count / 2].time_ns;
	size_t nearest = nearest_interval(series, middle_ns);
	double least_ns = disagreement_ns(series, run, 0) / 2;
	double best_ns = 0;
	size_t first = nearest > MAX_SHIFT_STEPS ? nearest - MAX_SHIFT_STEPS : 0;
	for (size_t i = first; i < series->count && i <= nearest + MAX_SHIFT_STEPS; i++) {
		double skew_ns = offset_ns(series, i, middle_ns);
		if (fabs(skew_ns) > MAX_SKEW_NS)
			continue;
		double difference_ns = disagreement_ns(series, run, skew_ns);
		if (difference_ns < least_ns) {
			least_ns = difference_ns;
			best_ns = skew_ns;
		}
	}
	return best_ns;
}

static void add_run(struct step_series *series, struct run run, double skew_ns)
{
	for (const struct placed_row *row = run.rows; row < run.rows + run.count; row++) {
		ptrdiff_t interval = interval_of(series, row, skew_ns);
		if (interval < 0)
			continue;
		struct step_time *time = &step_series_at(series, (size_t)interval)[row->member];
		time->steps += row->sums.steps;
		time->work_ns += row->sums.work_ns;
		time->idle_ns += row->sums.idle_ns;
		time->wait_ns += row->sums.wait_ns;
	}
}

/* Returns the rows from `first` on that belong to the same member. */
static struct run run_at(struct run all, size_t first)
{
	struct run run = {all.rows + first, 1};
	while (first + run.count < all.count && run.rows[run.count].member == run.rows->member)
		run.count++;
	return run;
}

static bool match_steps(struct step_series *series, struct placed_row *rows, size_t count)
{
	qsort(rows, count, sizeof(*rows), compare_members_and_times);
	struct run all = {rows, count}, longest = {0}, run;
	for (size_t first = 0; first < count; first += run.count) {
		run = run_at(all, first);
		if (run.count > longest.count)
			longest = run;
	}
	if (!make_intervals(series, longest, 0))
		return false;
	for (size_t first = 0; first < count; first += run.count) {
		run = run_at(all, first);
		add_run(series, run, find_skew_ns(series, run));
	}
	return true;
}

static bool match_periods(struct step_series *series, struct placed_row *rows, size_t count)
{
	qsort(rows, count, sizeof(*rows), compare_times);
	struct run all = {rows, count};
	if (!make_intervals(series, all, series->unit == STEP_ROWS_OF_HOURS ? HOUR_NS : MINUTE_NS))
		return false;
	add_run(series, all, 0);
	return true;
}

static int fetch_steps(const struct session *session, const struct filter_list *filters,
		       const struct members *members, struct step_series *series)
{
	struct step_rows rows;
	int status = step_rows_fetch(session, filters, STEP_ROWS_OF_STEPS, false, &rows);
	struct placed_row *placed = calloc(rows.count + 1, sizeof(*placed));
	if (status == STATUS_OK &&
	    (!placed || !match_steps(series, placed, place_steps(&rows, members, placed))))
		status = report_no_memory();
	free(placed);
	step_rows_release(&rows);
	return status;
}

/* A large job has tens of thousands of rows, so only what is used of each is kept. */
struct periods {
	const struct members *members;
	struct placed_row *rows;
	size_t count;
	size_t capacity;
};

static int place_period(void *context, const Kprof__Group *group, struct lasting_keys keys)
{
	struct periods *periods = context;
	ptrdiff_t member = members_find(periods->members, keys.whose);
	if (member < 0 || !(group->has_hour_ns || group->has_minute_ns) ||
	    group->statistics->count == 0)
		return 0;
	if (ARRAY_RESERVE(periods->rows, periods->capacity, periods->count + 1) < 0)
		return -ENOMEM;
	struct mean_step mean = steps_mean_of_message(group->statistics);
	periods->rows[periods->count++] = place_row(
		(size_t)member, group->has_hour_ns ? group->hour_ns : group->minute_ns, &mean);
	return 0;
}

static int fetch_periods(const struct session *session, const struct filter_list *filters,
			 const struct members *members, struct step_series *series)
{
	enum group_key period = series->unit == STEP_ROWS_OF_HOURS ? GROUP_HOUR : GROUP_MINUTE;
	struct grouping grouping = {{GROUP_JOB, GROUP_RANK, period}, 3};
	struct periods periods = {.members = members};
	if (ARRAY_RESERVE(periods.rows, periods.capacity, 1) < 0)
		return report_no_memory();
	int status = steps_visit_parts(session, filters, &grouping, place_period, &periods);
	if (status == STATUS_OK && !match_periods(series, periods.rows, periods.count))
		status = report_no_memory();
	free(periods.rows);
	return status;
}

int step_series_fetch(const struct session *session, const struct filter_list *filters,
		      const struct members *members, enum step_rows_unit unit,
		      struct step_series *series)
{
	*series = (struct step_series){.unit = unit, .ranks = members->count};
	return unit == STEP_ROWS_OF_STEPS ? fetch_steps(session, filters, members, series)
					  : fetch_periods(session, filters, members, series);
}

void step_series_release(struct step_series *series)
{
	free(series->intervals);
	free(series->times);
	*series = (struct step_series){0};
}
