#include "daemon/fleet/query/coverage_scan.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/fleet/query/status.h"
#include "daemon/fleet/query/times.h"
#include "daemon/fleet/query/where.h"

static int take_periods(void *context, struct cursor *rows)
{
	struct reading *reading = context;
	struct coverage *coverage = &reading->answer->coverage;
	struct cursor sources = row_take_array(rows, sizeof(uint64_t));
	buffer_append(&reading->sources, sources.data, sources.remaining);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		coverage->losses[cause] = row_take_sum(rows);
	uint64_t damaged = row_take_sum(rows);
	coverage_note(coverage, CAVEAT_DAMAGED_ROLLUP, damaged, row_take_window(rows));
	times_note_hull(reading, rows, CAVEAT_LOSSES_WIDENED);
	return 0;
}

/* As on a node, a source counts if its hour has records in the window, or if it lost some there. */
static int scan_periods(struct reading *reading)
{
	struct buffer *sql = &reading->sql;
	struct window window = reading->answer->selection.window;
	sql_add(sql,
		"SELECT groupUniqArrayIf(source, (hourly = 1 AND first_ns < until_ns AND"
		" until_ns > %lu AND first_ns < %lu) OR (arrayExists(n -> n > 0, losses) AND (",
		window.from_ns, window.until_ns);
	times_add_planned(reading);
	sql_add(sql, " AS planned)))");
	for (int cause = 1; cause <= LOSS_CAUSE_COUNT; cause++)
		sql_add(sql, ", " SQL_SUM("losses[%d] * planned"), cause, cause);
	sql_add(sql, ", " SQL_SUM("damaged * planned"));
	times_add_hull(reading, "damaged > 0 AND planned");
	char at_an_edge[256];
	snprintf(at_an_edge, sizeof(at_an_edge),
		 "arrayExists(n -> n > 0, losses) AND planned AND"
		 " (start_ns < %lu OR start_ns + if(hourly = 1, %lu, %lu) > %lu)",
		 window.from_ns, HOUR_NS, MINUTE_NS, window.until_ns);
	times_add_hull(reading, at_an_edge);
	sql_add(sql, " FROM kprof.periods FINAL WHERE (");
	times_add_hours(reading);
	sql_add(sql, " OR ");
	times_add_planned(reading);
	sql_add(sql, ")");
	where_add_of_sources(sql, &reading->answer->selection);
	return reading_each_row(reading, take_periods, reading);
}

/* 1 if any of them is in the window, 0, or a failure. */
static int note_gaps(struct reading *reading, struct cursor *rows, struct window life, uint64_t key,
		     const Kprof__Source *source)
{
	struct answer *answer = reading->answer;
	struct cursor states = row_take_array(rows, 1);
	struct cursor reasons = row_take_arrays(rows, 1);
	struct cursor windows = row_take_arrays(rows, sizeof(uint64_t));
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

static int take_source(void *context, struct cursor *rows)
{
	struct reading *reading = context;
	struct answer *answer = reading->answer;
	uint64_t key = row_take_number(rows);
	bool connected = row_take_byte(rows);
	bool finished = row_take_byte(rows);
	struct window life = row_take_window(rows);
	life.until_ns = connected ? INT64_MAX : life.until_ns;
	bool incomplete = !connected && !finished &&
			  !window_is_empty(window_overlap(life, answer->selection.window));
	answer->coverage.incomplete_sources += incomplete;
	Kprof__SourceStatus *status;
	int rc = status_take(rows, &status);
	if (rc < 0)
		return rc;
	int noted = note_gaps(reading, rows, life, key, status->source);
	kprof__source_status__free_unpacked(status, NULL);
	if (incomplete || noted > 0)
		row_add_number(&reading->sources, key);
	return noted < 0 ? noted : 0;
}

static int scan_troubled(struct reading *reading)
{
	struct buffer *sql = &reading->sql;
	sql_add(sql, "SELECT source, connected, finished, life_from_ns, life_until_ns, status,"
		     " gap_states, gap_reasons, gap_windows FROM kprof.sources FINAL"
		     " WHERE notEmpty(status) AND ((NOT connected AND NOT finished) OR "
		     "notEmpty(gap_states))");
	where_add_uncleared(sql);
	where_add_sources(sql, &reading->answer->selection);
	where_add_gpus_of_sources(sql, &reading->answer->selection);
	return reading_each_row(reading, take_source, reading);
}

static int take_unindexed(void *context, struct cursor *rows)
{
	struct answer *answer = context;
	coverage_note(&answer->coverage, CAVEAT_NO_GPU_INDEX, row_take_number(rows),
		      answer->selection.window);
	return 0;
}

static int scan_unindexed(struct reading *reading)
{
	struct buffer *sql = &reading->sql;
	sql_add(sql, "SELECT count() FROM kprof.sources FINAL"
		     " WHERE arrayExists(n -> n < 0, gpu_indexes)");
	where_add_uncleared(sql);
	where_add_sources(sql, &reading->answer->selection);
	return reading_each_row(reading, take_unindexed, reading->answer);
}

int fleet_coverage_scan(struct reading *reading)
{
	int rc = scan_periods(reading);
	if (rc == 0)
		rc = scan_troubled(reading);
	if (rc == 0 && selection_needs_index(&reading->answer->selection))
		rc = scan_unindexed(reading);
	return rc;
}
