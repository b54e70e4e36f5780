/* The status command, for the fleet. It sends what each source's node last said of it. */
#include "daemon/fleet/query/status.h"

#include <errno.h>

#include "daemon/base/unpack.h"
#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/nodes.h"
#include "daemon/fleet/reading/where.h"
#include "proto/wire/source_state.h"

int status_take(struct result *row, Kprof__SourceStatus **status)
{
	size_t bytes;
	return unpack_message(&kprof__source_status__descriptor,
			      result_items(row, "status", SQL_TEXT), (ProtobufCMessage **)status,
			      &bytes);
}

static int list_gaps(struct gap_list *list, struct result *row, const Kprof__Source *source,
		     bool connected)
{
	struct window life = result_window(row, "life");
	life.until_ns = connected ? INT64_MAX : life.until_ns;
	struct cursor states = result_items(row, "gap_states", SQL_TEXT);
	struct cursor reasons = result_items(row, "gap_reasons", SQL_TEXTS);
	struct cursor windows = result_items(row, "gap_windows", SQL_NUMBER_ARRAYS);
	int rc = 0;
	while (rc == 0 && rows_remain(&states)) {
		struct cursor times = row_take_array(&windows, sizeof(uint64_t));
		struct window lasted = row_take_window(&times);
		char *reason = row_take_text(&reasons);
		struct gap gap = {0, row_take_byte(&states), reason, lasted.from_ns,
				  lasted.until_ns};
		rc = reason ? gap_list_add(list, &gap, gap_window(&gap, life), source) : -ENOMEM;
		free(reason);
	}
	return rc;
}

static int send_source(void *context, struct result *row)
{
	struct reading *reading = context;
	row_add_number(&reading->sources, result_number(row, "source"));
	const struct fleet_node *node = nodes_find(reading, result_number(row, "node"));
	uint64_t sent_ns = result_number(row, "sent_ns");
	bool connected = result_byte(row, "connected");
	Kprof__SourceStatus *sent;
	int rc = status_take(row, &sent);
	if (rc < 0)
		return rc;

	Kprof__SourceStatus status = *sent;
	status.has_state_code = true;
	status.state_code = source_state_of(sent);
	status.has_as_of_ns = true;
	status.as_of_ns = node ? node->complete_ns : sent_ns;
	if (connected && node && (node->state == NODE_MISSING || node->state == NODE_STOPPED)) {
		source_state_set(&status, KPROF__SOURCE_STATE__SOURCE_UNKNOWN);
		status.state_since_ns = sent_ns;
		status.reason = "its node has stopped reporting";
		status.has_records_per_second = false;
	}
	coverage_add_status(&reading->answer->coverage, &status);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_sources = 1;
	reply.sources = (Kprof__SourceStatus *[]){&status};
	rc = list_gaps(&reading->answer->coverage.gaps, row, sent->source, connected);
	if (rc == 0)
		rc = replies_add(&reading->answer->replies, &reply);
	kprof__source_status__free_unpacked(sent, NULL);
	return rc;
}

static int take_reach(void *context, struct result *row)
{
	Kprof__DaemonStatus *status = context;
	if (result_byte(row, "hourly")) {
		status->has_oldest_hour_ns = true;
		status->oldest_hour_ns = result_number(row, "oldest_ns");
	} else {
		status->has_oldest_minute_ns = true;
		status->oldest_minute_ns = result_number(row, "oldest_ns");
	}
	return 0;
}

/* This reads the periods of all jobs. */
static int read_oldest(struct reading *reading, Kprof__DaemonStatus *status)
{
	select_column(&reading->select, "hourly", SQL_BYTE);
	select_value(&reading->select, "oldest_ns", SQL_NUMBER, "min(start_ns)");
	sql_add(&reading->select.sql, " FROM kprof.periods WHERE 1");
	where_add_uncleared(&reading->select.sql);
	sql_add(&reading->select.sql, " GROUP BY hourly");
	return reading_each_row(reading, take_reach, status);
}

static int send_daemon(struct reading *reading, const char *url)
{
	Kprof__DaemonStatus status = KPROF__DAEMON_STATUS__INIT;
	status.version = KPROF_VERSION_TEXT;

	int rc = reading_keep_text(reading,
				   (struct cursor){(const uint8_t *)url, strlen(url), false},
				   &status.database);
	if (rc == 0 && !reading->answer->request->status->since_ns)
		rc = read_oldest(reading, &status);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.daemon = &status;
	return rc == 0 ? replies_add(&reading->answer->replies, &reply) : rc;
}

static int send_sources(struct reading *reading)
{
	struct select *select = &reading->select;
	select_column(select, "source", SQL_NUMBER);
	select_column(select, "node", SQL_NUMBER);
	select_column(select, "sent_ns", SQL_NUMBER);
	select_column(select, "connected", SQL_BYTE);
	select_column(select, "status", SQL_TEXT);
	select_value(select, "life", SQL_PAIR, "life_from_ns, life_until_ns");
	select_column(select, "gap_states", SQL_TEXT);
	select_column(select, "gap_reasons", SQL_TEXTS);
	select_column(select, "gap_windows", SQL_NUMBER_ARRAYS);
	job_rows_add_sources(reading);
	sql_add(&select->sql, " AND notEmpty(status)");
	return reading_each_row(reading, send_source, reading);
}

int fleet_answer_status(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct reading reading;
	int rc = reading_begin(&reading, answer, settings);
	if (rc == 0)
		rc = send_daemon(&reading, settings->url);
	if (rc == 0)
		rc = job_rows_plan(&reading) ?: send_sources(&reading);
	return reading_end(&reading, rc);
}
