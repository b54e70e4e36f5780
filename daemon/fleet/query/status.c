#include "daemon/fleet/query/status.h"

#include <errno.h>

#include "daemon/base/unpack.h"
#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/query/nodes.h"
#include "daemon/fleet/query/where.h"
#include "proto/wire/source_state.h"

int status_take(struct cursor *rows, Kprof__SourceStatus **status)
{
	size_t bytes;
	return unpack_message(&kprof__source_status__descriptor, row_take_array(rows, 1),
			      (ProtobufCMessage **)status, &bytes);
}

static int list_gaps(struct gap_list *list, struct cursor *rows, const Kprof__Source *source,
		     bool connected)
{
	struct window life = row_take_window(rows);
	life.until_ns = connected ? INT64_MAX : life.until_ns;
	struct cursor states = row_take_array(rows, 1);
	struct cursor reasons = row_take_arrays(rows, 1);
	struct cursor windows = row_take_arrays(rows, sizeof(uint64_t));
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

static int send_source(void *context, struct cursor *rows)
{
	struct reading *reading = context;
	row_add_number(&reading->sources, row_take_number(rows));
	const struct fleet_node *node = nodes_find(reading, row_take_number(rows));
	uint64_t sent_ns = row_take_number(rows);
	bool connected = row_take_byte(rows);
	Kprof__SourceStatus *sent;
	int rc = status_take(rows, &sent);
	if (rc < 0)
		return rc;

	Kprof__SourceStatus status = *sent;
	status.has_state_code = true;
	status.state_code = source_state_of(sent);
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
	rc = list_gaps(&reading->answer->coverage.gaps, rows, sent->source, connected);
	if (rc == 0)
		rc = replies_add(&reading->answer->replies, &reply);
	kprof__source_status__free_unpacked(sent, NULL);
	return rc;
}

static int take_reach(void *context, struct cursor *rows)
{
	Kprof__DaemonStatus *status = context;
	if (row_take_byte(rows)) {
		status->has_oldest_hour_ns = true;
		status->oldest_hour_ns = row_take_number(rows);
	} else {
		status->has_oldest_minute_ns = true;
		status->oldest_minute_ns = row_take_number(rows);
	}
	return 0;
}

static int send_daemon(struct reading *reading, const char *url)
{
	Kprof__DaemonStatus status = KPROF__DAEMON_STATUS__INIT;
	status.version = KPROF_VERSION_TEXT;

	int rc = reading_keep_text(reading,
				   (struct cursor){(const uint8_t *)url, strlen(url), false},
				   &status.database);
	sql_add(&reading->sql, "SELECT hourly, min(start_ns) FROM kprof.periods WHERE 1");
	where_add_uncleared(&reading->sql);
	sql_add(&reading->sql, " GROUP BY hourly");
	if (rc == 0)
		rc = reading_each_row(reading, take_reach, &status);
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.daemon = &status;
	return rc == 0 ? replies_add(&reading->answer->replies, &reply) : rc;
}

static int send_sources(struct reading *reading)
{
	sql_add(&reading->sql, "SELECT source, node, sent_ns, connected, status, life_from_ns,"
			       " life_until_ns, gap_states, gap_reasons, gap_windows"
			       " FROM kprof.sources FINAL WHERE notEmpty(status)");
	where_add_uncleared(&reading->sql);
	where_add_sources(&reading->sql, &reading->answer->selection);
	return reading_each_row(reading, send_source, reading);
}

int fleet_answer_status(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct reading reading;
	int rc = reading_begin(&reading, answer, settings);
	if (rc == 0)
		rc = send_daemon(&reading, settings->url);
	if (rc == 0)
		rc = send_sources(&reading);
	return reading_end(&reading, rc);
}
