/* Plans which hours of a window are read whole, and which by the minute. */
#include "daemon/fleet/reading/times.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/fleet/reading/job_rows.h"

/* Bounds a statement. With more runs of lost minutes, all time between them is read by the hour. */
#define MAX_LOST_RUNS 32

static struct window widen(struct window window, uint64_t length_ns)
{
	if (window_is_empty(window))
		return WINDOW_NONE;
	uint64_t until_ns = window.until_ns + length_ns - 1;
	return (struct window){window.from_ns - window.from_ns % length_ns,
			       until_ns - until_ns % length_ns};
}

void times_add_starts(struct buffer *sql, bool hourly, const struct intervals *set)
{
	sql_add(sql, "(hourly = %d AND (", hourly);
	for (size_t i = 0; i < set->count; i++)
		sql_add(sql, "%s(start_ns >= %lu AND start_ns < %lu)", i ? " OR " : "",
			set->items[i].from_ns, set->items[i].until_ns);
	sql_add(sql, "%s))", set->count ? "" : "0");
}

void times_add_hours(struct reading *reading)
{
	struct window hours = widen(reading->answer->selection.window, HOUR_NS);
	times_add_starts(&reading->select.sql, true,
			 &(struct intervals){.items = &hours, .count = !window_is_empty(hours)});
}

void times_add_planned(struct reading *reading)
{
	sql_add(&reading->select.sql, "(");
	times_add_starts(&reading->select.sql, true, &reading->hours);
	if (reading->minutes.count) {
		sql_add(&reading->select.sql, " OR ");
		times_add_starts(&reading->select.sql, false, &reading->minutes);
	}
	sql_add(&reading->select.sql, ")");
}

void times_add_touching(struct reading *reading)
{
	struct window window = reading->answer->selection.window;
	times_add_planned(reading);
	sql_add(&reading->select.sql, " AND last_ns >= %lu AND first_ns < %lu", window.from_ns,
		window.until_ns);
}

void times_select_hull(struct reading *reading, const char *name, const char *condition)
{
	select_value(&reading->select, name, SQL_PAIR,
		     "minIf(start_ns, %s), maxIf(start_ns + if(hourly = 1, %lu, %lu), %s)",
		     condition, HOUR_NS, MINUTE_NS, condition);
}

bool times_may_widen(const struct reading *reading)
{
	struct window window = reading->answer->selection.window;
	return window.from_ns % HOUR_NS ||
	       (window.until_ns % HOUR_NS && window.until_ns < WINDOW_ALL.until_ns);
}

void times_select_widened(struct reading *reading)
{
	struct window window = reading->answer->selection.window;
	char condition[80];
	snprintf(condition, sizeof(condition), "first_ns < %lu OR last_ns >= %lu", window.from_ns,
		 window.until_ns);
	times_select_hull(reading, "widened", condition);
}

struct lost_minutes {
	struct reading *reading;
	/* Where some minutes are gone. */
	struct intervals set;
};

static int take_dropped(void *context, struct result *row)
{
	struct lost_minutes *lost = context;
	struct answer *answer = lost->reading->answer;
	bool hours_too = result_byte(row, "hours_too");
	struct window dropped = result_window(row, "window");
	if (window_is_empty(window_overlap(dropped, answer->selection.window)))
		return 0;
	if (hours_too && dropped.until_ns > lost->reading->expired_until_ns)
		lost->reading->expired_until_ns = dropped.until_ns;
	/* With no times, it depends on the sources, and the coverage scan looks at those. */
	coverage_note(&answer->coverage, CAVEAT_EXPIRED,
		      hours_too && !window_covers(answer->selection.window, WINDOW_ALL),
		      window_overlap(dropped, answer->selection.window));
	return hours_too ? 0 : intervals_add(&lost->set, widen(dropped, HOUR_NS));
}

/* A row is a day or longer, so all are read, and requests with different windows can share them. */
static int read_dropped(struct lost_minutes *lost, bool may_share)
{
	struct select *select = &lost->reading->select;
	select->may_share = may_share;
	select_value(select, "hours_too", SQL_BYTE, "DISTINCT cause = 'hours'");
	select_value(select, "window", SQL_PAIR, "from_ns, until_ns");
	sql_add(&select->sql, " FROM kprof.holes WHERE cause IN ('minutes', 'hours')");
	return reading_each_row(lost->reading, take_dropped, lost);
}

static int take_lacking(void *context, struct result *row)
{
	uint64_t start_ns = result_number(row, "start_ns");
	return intervals_add(&((struct lost_minutes *)context)->set,
			     (struct window){start_ns, start_ns + HOUR_NS});
}

/* The hours of which a node had deleted minutes before it could send them. */
static int read_lacking(struct lost_minutes *lost, const struct intervals *hours)
{
	struct buffer *sql = &lost->reading->select.sql;
	select_column(&lost->reading->select, "start_ns", SQL_NUMBER);
	job_rows_add_table(lost->reading, "periods");
	sql_add(sql, " AND lacks_minutes AND ");
	times_add_starts(sql, true, hours);
	sql_add(sql, " GROUP BY start_ns");
	return reading_each_row(lost->reading, take_lacking, lost);
}

static int want_hour_if_partial(struct intervals *wanted, uint64_t edge_ns)
{
	return edge_ns % HOUR_NS && edge_ns <= LIMIT_TIME_NS
		       ? intervals_add(wanted,
				       widen((struct window){edge_ns, edge_ns + 1}, HOUR_NS))
		       : 0;
}

/* The hours that should be read by the minute. */
static int find_wanted(struct window window, bool by_minute, struct intervals *wanted)
{
	int rc = by_minute ? intervals_add(wanted, widen(window, HOUR_NS))
			   : want_hour_if_partial(wanted, window.from_ns);
	if (rc == 0)
		rc = want_hour_if_partial(wanted, window.until_ns);
	return rc == 0 ? intervals_settle(wanted) : rc;
}

static int divide(struct reading *reading, const struct intervals *wanted, struct intervals *lost)
{
	struct window window = reading->answer->selection.window;
	struct window hours = widen(window, HOUR_NS);
	int rc = intervals_settle(lost);
	if (rc == 0 && lost->count > MAX_LOST_RUNS) {
		lost->items[0].until_ns = lost->items[lost->count - 1].until_ns;
		lost->count = 1;
	}
	struct intervals *minutes = &reading->minutes;
	if (rc == 0)
		rc = intervals_subtract(wanted, lost, hours, minutes);
	if (rc == 0)
		rc = intervals_subtract(&(struct intervals){.items = &hours, .count = 1}, minutes,
					hours, &reading->hours);
	for (size_t i = 0; i < minutes->count; i++)
		minutes->items[i] = window_overlap(minutes->items[i], widen(window, MINUTE_NS));
	return rc;
}

int times_plan(struct reading *reading, bool by_minute)
{
	struct window window = reading->answer->selection.window;
	if (window_is_empty(window))
		return 0;
	struct intervals wanted = {0};
	struct lost_minutes lost = {.reading = reading};
	int rc = find_wanted(window, by_minute, &wanted);
	if (rc == 0)
		rc = read_dropped(&lost, !reading_needs_coverage(reading));
	if (rc == 0 && wanted.count)
		rc = read_lacking(&lost, &wanted);
	if (rc == 0)
		rc = divide(reading, &wanted, &lost.set);
	intervals_release(&wanted);
	intervals_release(&lost.set);
	return rc;
}

int times_confirm(struct reading *reading)
{
	const struct intervals *minutes = &reading->minutes;
	uint64_t kept_ns = reading->retention.minutes_ns;
	if (minutes->count == 0 || kept_ns > reading->now_ns ||
	    minutes->items[0].from_ns > reading->now_ns - kept_ns)
		return 0;
	struct lost_minutes lost = {.reading = reading};
	int rc = read_dropped(&lost, false);
	for (size_t i = 0; rc == 0 && i < lost.set.count; i++)
		if (intervals_touch(minutes, lost.set.items[i]))
			rc = failure_set(
				&reading->answer->failure, -ESTALE,
				"the fleet's minutes expired while they were read: try again");
	intervals_release(&lost.set);
	return rc;
}
