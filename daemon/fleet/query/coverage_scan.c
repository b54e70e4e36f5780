/* Reads the sources, losses and gaps of a selection from the fleet's tables. */
#include "daemon/fleet/query/coverage_scan.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/fleet/query/status.h"
#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"
#include "proto/util/array.h"

/* The names under which the sums of the array `losses` are selected. */
static const char *const loss_names[] = {"buffer_full", "cupti", "limit", "invalid"};
_Static_assert(ARRAY_LENGTH(loss_names) == LOSS_CAUSE_COUNT, "each cause of loss needs a name");

static int take_periods(void *context, struct result *row)
{
	struct reading *reading = context;
	struct coverage *coverage = &reading->answer->coverage;
	struct cursor sources = result_items(row, "sources", SQL_NUMBERS);
	buffer_append(&reading->sources, sources.data, sources.remaining);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		coverage->losses[cause] = result_sum(row, loss_names[cause]);
	uint64_t damaged = result_sum(row, "damaged");
	coverage_note(coverage, CAVEAT_DAMAGED_ROLLUP, damaged,
		      result_window(row, "damaged_window"));
	coverage_note_window(coverage, CAVEAT_LOSSES_WIDENED, result_window(row, "losses_widened"));
	if (coverage_ahead_from_ns(&reading->answer->selection))
		coverage_note_ahead(coverage, &reading->answer->selection,
				    result_window(row, "ahead"));
	return 0;
}

/* As on a node, a source counts if its hour has records in the window, or if it lost some there. */
static int scan_periods(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	struct window window = reading->answer->selection.window;
	select_value(
		&reading->select, "sources", SQL_NUMBERS,
		"groupUniqArrayIf(source, (hourly = 1 AND first_ns < until_ns AND"
		" until_ns > %lu AND first_ns < %lu) OR (arrayExists(n -> n > 0, losses) AND (",
		window.from_ns, window.until_ns);
	times_add_planned(reading);
	sql_add(sql, " AS planned)))");
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		char losses[32];
		snprintf(losses, sizeof(losses), "losses[%d] * planned", cause + 1);
		select_sum(&reading->select, loss_names[cause], losses);
	}
	select_sum(&reading->select, "damaged", "damaged * planned");
	times_select_hull(reading, "damaged_window", "damaged > 0 AND planned");
	/* Nothing has been lost yet in the rest of the current minute. */
	uint64_t until_ns =
		selection_ends_now(&reading->answer->selection) ? INT64_MAX : window.until_ns;
	char at_an_edge[256];
	snprintf(at_an_edge, sizeof(at_an_edge),
		 "arrayExists(n -> n > 0, losses) AND planned AND"
		 " (start_ns < %lu OR start_ns + if(hourly = 1, %lu, %lu) > %lu)",
		 window.from_ns, HOUR_NS, MINUTE_NS, until_ns);
	times_select_hull(reading, "losses_widened", at_an_edge);
	/* Records from a clock that is ahead may lie in hours after the window. */
	uint64_t ahead_ns = coverage_ahead_from_ns(&reading->answer->selection);
	if (ahead_ns)
		select_value(
			&reading->select, "ahead", SQL_PAIR,
			"minIf(first_ns, (hourly = 1 AND start_ns >= %lu AND first_ns < until_ns"
			" AND until_ns > %lu) AS is_ahead), maxIf(until_ns, is_ahead)",
			ahead_ns - ahead_ns % HOUR_NS, ahead_ns);
	job_rows_add_table(reading, "periods");
	sql_add(sql, " AND (");
	if (ahead_ns)
		sql_add(sql, "(hourly = 1 AND start_ns >= %lu) OR ", ahead_ns - ahead_ns % HOUR_NS);
	times_add_hours(reading);
	sql_add(sql, " OR ");
	times_add_planned(reading);
	sql_add(sql, ")");
	return reading_each_row(reading, take_periods, reading);
}

static int take_period_losses(void *series, struct result *row)
{
	uint64_t start_ns = result_number(row, "start_ns");
	uint64_t length_ns = result_byte(row, "hourly") ? HOUR_NS : MINUTE_NS;
	uint64_t losses[LOSS_CAUSE_COUNT];
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		losses[cause] = result_sum(row, loss_names[cause]);
	return loss_series_add(series, (struct window){start_ns, start_ns + length_ns}, losses);
}

static int scan_loss_series(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	select_column(&reading->select, "start_ns", SQL_NUMBER);
	select_column(&reading->select, "hourly", SQL_BYTE);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		char losses[32];
		snprintf(losses, sizeof(losses), "losses[%d]", cause + 1);
		select_sum(&reading->select, loss_names[cause], losses);
	}
	job_rows_add_table(reading, "periods");
	sql_add(sql, " AND arrayExists(n -> n > 0, losses) AND ");
	times_add_planned(reading);
	sql_add(sql, " GROUP BY start_ns, hourly");
	return reading_each_row(reading, take_period_losses,
				&reading->answer->coverage.loss_series);
}

/* Notes a source's gaps. Returns 1 if any is in the window, 0 if none, or a negative errno. */
static int note_gaps(struct reading *reading, struct result *row, struct window life, uint64_t key,
		     const Kprof__Source *source)
{
	struct answer *answer = reading->answer;
	struct cursor states = result_items(row, "gap_states", SQL_TEXT);
	struct cursor reasons = result_items(row, "gap_reasons", SQL_TEXTS);
	struct cursor windows = result_items(row, "gap_windows", SQL_NUMBER_ARRAYS);
	int noted = 0;
	while (noted >= 0 && rows_remain(&states)) {
		struct cursor times = row_take_array(&windows, sizeof(uint64_t));
		struct window lasted = row_take_window(&times);
		char *reason = row_take_text(&reasons);
		if (!reason)
			return -ENOMEM;
		struct gap gap = {(int64_t)key, row_take_byte(&states), reason, lasted.from_ns,
				  lasted.until_ns};
		struct window window = gap_window(&gap, life);
		if (!window_is_empty(window_overlap(window, answer->selection.window))) {
			int rc = coverage_note_gap(&answer->coverage, &gap, window, source,
						   answer->selection.window);
			noted = rc < 0 ? rc : 1;
		}
		free(reason);
	}
	return noted;
}

static int take_source(void *context, struct result *row)
{
	struct reading *reading = context;
	struct answer *answer = reading->answer;
	uint64_t key = result_number(row, "source");
	bool connected = result_byte(row, "connected");
	bool finished = result_byte(row, "finished");
	struct window life = result_window(row, "life");
	life.until_ns = connected ? INT64_MAX : life.until_ns;
	bool incomplete = !connected && !finished &&
			  !window_is_empty(window_overlap(life, answer->selection.window));
	answer->coverage.incomplete_sources += incomplete;
	Kprof__SourceStatus *status;
	int rc = status_take(row, &status);
	if (rc < 0)
		return rc;
	int noted = note_gaps(reading, row, life, key, status->source);
	kprof__source_status__free_unpacked(status, NULL);
	if (incomplete || noted > 0)
		row_add_number(&reading->sources, key);
	return noted < 0 ? noted : 0;
}

static int scan_gaps_and_incomplete(struct reading *reading)
{
	struct select *select = &reading->select;
	struct buffer *sql = &select->sql;
	select_column(select, "source", SQL_NUMBER);
	select_column(select, "connected", SQL_BYTE);
	select_column(select, "finished", SQL_BYTE);
	select_column(select, "status", SQL_TEXT);
	select_value(select, "life", SQL_PAIR, "life_from_ns, life_until_ns");
	select_column(select, "gap_states", SQL_TEXT);
	select_column(select, "gap_reasons", SQL_TEXTS);
	select_column(select, "gap_windows", SQL_NUMBER_ARRAYS);
	job_rows_add_sources(reading);
	sql_add(sql, " AND notEmpty(status)"
		     " AND ((NOT connected AND NOT finished) OR notEmpty(gap_states))");
	where_add_gpus_of_sources(sql, &reading->answer->selection);
	return reading_each_row(reading, take_source, reading);
}

static int take_unindexed(void *context, struct result *row)
{
	struct answer *answer = context;
	coverage_note(&answer->coverage, CAVEAT_NO_GPU_INDEX, result_number(row, "count"),
		      answer->selection.window);
	return 0;
}

static int scan_unindexed(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	select_value(&reading->select, "count", SQL_NUMBER, "count()");
	job_rows_add_sources(reading);
	sql_add(sql, " AND arrayExists(n -> n < 0, gpu_indexes)");
	return reading_each_row(reading, take_unindexed, reading->answer);
}

static int take_expired(void *context, struct result *row)
{
	struct reading *reading = context;
	coverage_note(&reading->answer->coverage, CAVEAT_EXPIRED, result_number(row, "count") > 0,
		      (struct window){0, reading->expired_until_ns});
	return 0;
}

/* Looks for sources that began in a dropped partition. One that came after the drop has hours
 * there. */
static int scan_expired(struct reading *reading)
{
	struct buffer *sql = &reading->select.sql;
	select_value(&reading->select, "count", SQL_NUMBER, "count()");
	job_rows_add_sources(reading);
	sql_add(sql,
		" AND toUInt64(intDiv(life_from_ns, %lu))"
		" GLOBAL IN (SELECT id FROM kprof.holes WHERE cause = 'hours')"
		" AND source GLOBAL NOT IN (SELECT source FROM kprof.periods"
		" WHERE hourly = 1 AND start_ns < %lu)",
		FLEET_ERA_NS, reading->expired_until_ns);
	where_add_gpus_of_sources(sql, &reading->answer->selection);
	return reading_each_row(reading, take_expired, reading);
}

int fleet_coverage_scan(struct reading *reading)
{
	int rc = scan_periods(reading);
	const struct coverage *coverage = &reading->answer->coverage;
	bool has_losses = false;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		has_losses |= coverage->losses[cause] > 0;
	if (rc == 0 && has_losses && coverage->loss_series.interval_ns)
		rc = scan_loss_series(reading);
	if (rc == 0)
		rc = scan_gaps_and_incomplete(reading);
	if (rc == 0 && selection_needs_index(&reading->answer->selection))
		rc = scan_unindexed(reading);
	if (rc == 0 && reading->expired_until_ns &&
	    window_covers(reading->answer->selection.window, WINDOW_ALL))
		rc = scan_expired(reading);
	return rc;
}
