/* The busy command, for the fleet. ClickHouse adds up each track, and the daemon joins tracks. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/query/coverage_scan.h"
#include "daemon/fleet/query/status.h"
#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/nodes.h"
#include "daemon/fleet/reading/times.h"
#include "daemon/fleet/reading/where.h"
#include "daemon/query/busy_query.h"

struct busy {
	struct reading reading;
	struct busy_query query;
	/* The earliest start of any track. */
	uint64_t first_ns;
	/* Some row has several tracks, whose times may overlap. */
	bool joins_tracks;
};

static int take_identity(struct result *row, struct stored_source *stored, uint64_t *since_ns)
{
	Kprof__SourceStatus *status;
	int rc = status_take(row, &status);
	if (rc < 0)
		return rc;
	stored->identity = status->source;
	*since_ns = status->state_since_ns;
	stored->devices = status->devices;
	stored->device_count = status->n_devices;
	status->source = NULL;
	status->devices = NULL;
	status->n_devices = 0;
	kprof__source_status__free_unpacked(status, NULL);
	return 0;
}

static int take_tracks(struct busy *busy, struct result *row, int64_t source, uint64_t complete_ns)
{
	struct cursor devices = result_items(row, "track_devices", SQL_NUMBERS);
	struct cursor windows = result_items(row, "track_windows", SQL_NUMBER_ARRAYS);
	int rc = 0;
	while (rc == 0 && rows_remain(&devices)) {
		struct track_key key = {source, row_take_number(&devices)};
		struct cursor times = row_take_array(&windows, sizeof(uint64_t));
		struct track *track;
		rc = busy_query_find_track(&busy->query, key, &track);
		if (rc < 0 || !track)
			continue;
		track->complete_ns = complete_ns;
		track->stored.extent = row_take_window(&times);
		track->stored.left_out = row_take_window(&times);
		busy->first_ns = MIN(busy->first_ns, track->stored.extent.from_ns);
		busy->joins_tracks |= track->next_in_group != NULL;
	}
	return rc;
}

static int take_source(void *context, struct result *row)
{
	struct busy *busy = context;
	struct stored_source stored = {.id = (int64_t)result_number(row, "source"),
				       .first_ns = VALUE_UNKNOWN};
	const struct fleet_node *node = nodes_find(&busy->reading, result_number(row, "node"));
	stored.arrival_ns = result_number(row, "sent_ns");
	/* A running program is known to have been idle only as far as the fleet has its node. */
	uint64_t complete_ns = MIN(stored.arrival_ns, node ? node->complete_ns : 0);
	stored.connected = result_byte(row, "connected");
	struct known_source *source;
	uint64_t ended_ns = 0;
	int rc = take_identity(row, &stored, &ended_ns);
	if (!stored.connected && ended_ns)
		stored.arrival_ns = ended_ns;
	if (rc == 0)
		rc = catalog_add_source(&busy->reading.answer->catalog, &stored, &source);
	return rc == 0 ? take_tracks(busy, row, source->stored.id, complete_ns) : rc;
}

static int read_tracks(struct busy *busy)
{
	struct select *select = &busy->reading.select;
	select_column(select, "source", SQL_NUMBER);
	select_column(select, "node", SQL_NUMBER);
	select_column(select, "sent_ns", SQL_NUMBER);
	select_column(select, "connected", SQL_BYTE);
	select_column(select, "status", SQL_TEXT);
	select_column(select, "track_devices", SQL_NUMBERS);
	select_column(select, "track_windows", SQL_NUMBER_ARRAYS);
	job_rows_add_sources(&busy->reading);
	sql_add(&select->sql, " AND notEmpty(track_devices)");
	return reading_each_row(&busy->reading, take_source, busy);
}

static int take_first_hour(void *context, struct result *row)
{
	struct catalog *catalog = context;
	int64_t id = (int64_t)result_number(row, "source");
	uint64_t start_ns = result_number(row, "start_ns");
	struct known_source *source;
	HASH_FIND(hh, catalog->sources, &id, sizeof(id), source);
	if (source)
		source->stored.first_ns = start_ns;
	return 0;
}

static int take_true_end(void *track, struct result *row)
{
	((struct track *)track)->true_end_ns = result_number(row, "end_ns");
	return 0;
}

/* With no single records, a minute that has records on both sides of the horizon ends there. */
static int find_true_end(struct busy *busy, struct track *track)
{
	uint64_t horizon_ns = busy_query_horizon_ns(&busy->query, track);
	if (horizon_ns == 0)
		return 0;
	struct select *select = &busy->reading.select;
	select_value(select, "end_ns", SQL_NUMBER, "least(max(last_ns) + 1, toUInt64(%lu))",
		     horizon_ns);
	sql_add(&select->sql,
		" FROM kprof.busy FINAL WHERE source = %lu AND device = %lu AND notEmpty(busy_ns)"
		" AND first_ns < %lu AND (hourly = 0 OR last_ns < %lu)",
		(uint64_t)track->key.source, track->key.device, horizon_ns, horizon_ns);
	return reading_each_row(&busy->reading, take_true_end, track);
}

/*
 * Time before a source's first hour in the fleet has expired, here or on its node. It must not
 * count as idle.
 */
static int find_wall_times(struct busy *busy)
{
	struct reading *reading = &busy->reading;
	select_column(&reading->select, "source", SQL_NUMBER);
	select_value(&reading->select, "start_ns", SQL_NUMBER, "min(start_ns)");
	sql_add(&reading->select.sql,
		" FROM kprof.periods"
		" WHERE hourly = 1 AND start_ns >= %lu AND start_ns < %lu",
		busy->first_ns - busy->first_ns % HOUR_NS,
		reading->answer->selection.window.until_ns);
	where_add_of_sources(&reading->select.sql, &reading->answer->selection, reading->job_era);
	sql_add(&reading->select.sql, " GROUP BY source");
	int rc = reading_each_row(reading, take_first_hour, &reading->answer->catalog);
	for (struct track *track = busy->query.tracks; rc == 0 && track; track = track->hh.next) {
		const struct stored_source *source = &track->source->stored;
		if (source->first_ns == VALUE_UNKNOWN)
			continue;
		struct window *extent = &track->stored.extent;
		extent->from_ns = MAX(extent->from_ns, source->first_ns);
		rc = find_true_end(busy, track);
		busy_query_add_wall_time(&busy->query, track, track->complete_ns);
		if (track->source->counted)
			row_add_number(&reading->sources, (uint64_t)source->id);
	}
	return rc;
}

/* Returns the row's track, or NULL if it is not selected. */
static struct track *take_track(const struct busy *busy, struct result *row)
{
	struct track_key key = {.source = (int64_t)result_number(row, "source")};
	key.device = result_number(row, "device");
	struct track *track;
	HASH_FIND(hh, busy->query.tracks, &key, sizeof(key), track);
	return track;
}

/* Where rows are split into intervals, each statement is also grouped by the period. */
static void select_period(struct busy *busy)
{
	if (!busy->query.interval_ns)
		return;
	select_column(&busy->reading.select, "hourly", SQL_BYTE);
	select_column(&busy->reading.select, "start_ns", SQL_NUMBER);
}

static const char *period_keys(const struct busy *busy)
{
	return busy->query.interval_ns ? ", hourly, start_ns" : "";
}

static struct window take_period(const struct busy *busy, struct result *row)
{
	if (!busy->query.interval_ns)
		return WINDOW_ALL;
	uint64_t start_ns = result_number(row, "start_ns");
	return (struct window){start_ns,
			       start_ns + (result_byte(row, "hourly") ? HOUR_NS : MINUTE_NS)};
}

static int take_times(void *context, struct result *row)
{
	struct busy *busy = context;
	struct track *track = take_track(busy, row);
	struct cursor ns = result_items(row, "busy_ns", SQL_NUMBERS);
	struct window extent = result_window(row, "extent");
	bool begun_again = result_byte(row, "begun_again");
	struct window may_overcount = result_window(row, "may_overcount");
	struct window widened = result_window(row, "widened");
	struct window period = take_period(busy, row);
	uint64_t *sums_ns = NULL;
	int rc = track ? busy_group_times_in(busy->reading.answer, track->group, period, &sums_ns)
		       : 0;
	if (!track || rc < 0)
		return rc;
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		sums_ns[measure] += row_take_number(&ns);
	track->group->wall = window_hull(track->group->wall, busy_group_clip(track->group, extent));
	coverage_note_window(&busy->reading.answer->coverage, CAVEAT_BUSY_LATE,
			     begun_again ? extent : may_overcount);
	reading_note_window(&busy->reading, FLEET_CAVEAT_WIDENED, widened);
	return 0;
}

static void add_selected(struct busy *busy)
{
	struct reading *reading = &busy->reading;
	job_rows_add_table(reading, "busy");
	sql_add(&reading->select.sql, " AND notEmpty(busy_ns) AND ");
	times_add_touching(reading);
	for (const struct track *track = busy->query.tracks; track; track = track->hh.next) {
		uint64_t horizon_ns = busy_query_horizon_ns(&busy->query, track);
		if (horizon_ns)
			sql_add(&reading->select.sql,
				" AND NOT (source = %lu AND device = %lu AND first_ns >= %lu)",
				(uint64_t)track->key.source, track->key.device, horizon_ns);
	}
}

/* A period that expired on its node and then got a late record has two rows, which may overlap. */
static int read_times(struct busy *busy)
{
	struct reading *reading = &busy->reading;
	struct select *select = &reading->select;
	select_column(select, "source", SQL_NUMBER);
	select_column(select, "device", SQL_NUMBER);
	select_value(select, "busy_ns", SQL_NUMBERS, "sumForEach(busy_ns)");
	select_value(select, "extent", SQL_PAIR, "min(first_ns), max(last_ns) + 1");
	select_value(select, "begun_again", SQL_BYTE, "count() > uniqExact(start_ns)");
	times_select_hull(reading, "may_overcount", "doubtful > 0");
	times_select_widened(reading);
	select_period(busy);
	add_selected(busy);
	sql_add(&reading->select.sql, " GROUP BY source, device%s", period_keys(busy));
	return reading_each_row(reading, take_times, busy);
}

static int take_overlap(void *context, struct result *row)
{
	struct busy *busy = context;
	struct track *track = take_track(busy, row);
	int64_t sharer = (int64_t)result_number(row, "sharer");
	bool other_user = result_byte(row, "other_user");
	struct cursor ns = result_items(row, "shared_ns", SQL_NUMBERS);
	struct window extent = result_window(row, "extent");
	struct window period = take_period(busy, row);
	/* So nothing in one user's answer depends on the records of another. */
	if (!track || (other_user && !track->group->several_users))
		return 0;

	struct busy_group *group = track->group;
	uint64_t *sums_ns;
	int rc = busy_group_times_in(busy->reading.answer, group, period, &sums_ns);
	if (rc < 0)
		return rc;
	bool within = false, may_overlap = false;
	for (const struct track *other = group->tracks; other; other = other->next_in_group) {
		within |= other->key.source == sharer;
		may_overlap |= other != track &&
			       !window_is_empty(window_overlap(other->stored.extent, extent));
	}
	for (int measure = 0; within && measure < BUSY_MEASURE_COUNT; measure++) {
		uint64_t shared_ns = row_take_number(&ns);
		sums_ns[measure] -= MIN(sums_ns[measure], shared_ns);
	}
	/* Time that was shared with a track outside the row may be shared within it too. */
	if (!within && may_overlap)
		reading_note_window(&busy->reading, FLEET_CAVEAT_SHARED, extent);
	return 0;
}

static int read_overlaps(struct busy *busy)
{
	struct reading *reading = &busy->reading;
	struct select *select = &reading->select;
	select_column(select, "source", SQL_NUMBER);
	select_column(select, "device", SQL_NUMBER);
	select_column(select, "sharer", SQL_NUMBER);
	select_column(select, "other_user", SQL_BYTE);
	select_value(select, "shared_ns", SQL_NUMBERS, "sumForEach(shared_ns)");
	select_value(select, "extent", SQL_PAIR, "min(first_ns), max(last_ns) + 1");
	select_period(busy);
	sql_add(&select->sql,
		" FROM (SELECT source, device, hourly, start_ns, first_ns, last_ns, share_sources,"
		" share_other_users, share_ns");
	add_selected(busy);
	sql_add(&reading->select.sql,
		" AND notEmpty(share_sources)) ARRAY JOIN share_sources AS sharer,"
		" share_other_users AS other_user, share_ns AS shared_ns"
		" GROUP BY source, device, sharer, other_user%s",
		period_keys(busy));
	return reading_each_row(reading, take_overlap, busy);
}

static int gather(struct busy *busy, struct answer *answer,
		  const struct clickhouse_settings *settings)
{
	struct reading *reading = &busy->reading;
	int rc = reading_begin(reading, answer, settings);
	if (rc == 0)
		rc = job_rows_plan(reading)
			     ?: times_plan(reading, busy->query.interval_ns == MINUTE_NS);
	if (rc == 0)
		rc = read_tracks(busy);
	if (rc == 0 && busy->query.tracks)
		rc = find_wall_times(busy) ?: read_times(busy);
	if (rc == 0 && busy->joins_tracks)
		rc = read_overlaps(busy);
	if (rc == 0)
		rc = fleet_coverage_scan(reading);
	return reading_end(reading, rc == 0 ? times_confirm(reading) : rc);
}

int fleet_answer_busy(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct busy busy = {.first_ns = UINT64_MAX};
	int rc = busy_query_begin(&busy.query, answer);
	if (rc == 0 && busy.query.needs_records)
		rc = reading_refuse(
			answer, "busy time with --kernel, --class, --kind, --range or --span", "");
	if (rc == 0)
		rc = gather(&busy, answer, settings);
	return busy_query_end(&busy.query, rc);
}
