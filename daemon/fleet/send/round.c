/*
 * Sends the outbox to the fleet. The sender first checks the fleet, which only reads. A round
 * follows if pace.h says that one is due:
 *
 *     check: choose a server -> look at its tables and parts -> fetch the policy
 *                -> read this node's last heartbeat
 *
 *     round: erase cleared sources -> send pages -> send expired records -> write a heartbeat
 *                -> expire old partitions
 *
 * The store hears of a page only once ClickHouse has it, and a row that arrives twice replaces
 * itself, so a round can be cut off at any point.
 *
 * The heartbeat is the node's row in kprof.nodes. If it is older than the node remembers, the fleet
 * has lost data, which is then sent again, or the server is a replica that is behind. Until that is
 * known, the node sends new data but no heartbeat. A new one would hide the loss, and would tell
 * the replica's readers that they have all of this node's data.
 */
#include "daemon/fleet/send/round.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/fleet/schema/expiry.h"
#include "daemon/fleet/schema/upgrade.h"
#include "daemon/fleet/send/deletions.h"
#include "daemon/fleet/send/omissions.h"
#include "daemon/fleet/send/replica.h"
#include "proto/util/array.h"

#define EXPIRY_INTERVAL_NS HOUR_NS
/* ClickHouse confirms rows before they are on its disks, so a power cut can take the latest. */
#define UNSYNCED_NS (2 * MINUTE_NS)
/* A replica that is behind for longer may never get the rest, since its source can be gone. */
#define MAX_REPLICA_LAG_NS (15 * MINUTE_NS)
/* A store that another node reported for this recently is in use there. */
#define STORE_IN_USE_NS (5 * MINUTE_NS)
/* A wall clock that is further than this ahead of the server's is not believed. */
#define MAX_LEAD_NS MINUTE_NS

static uint64_t finish_by_ns(struct fleet *fleet)
{
	pthread_mutex_lock(&fleet->lock);
	uint64_t deadline_ns = fleet->finish_by_ns;
	pthread_mutex_unlock(&fleet->lock);
	return deadline_ns;
}

bool round_is_out_of_time(void *context)
{
	return clock_steady_ns() > finish_by_ns(context);
}

static uint64_t server_now_ns(const struct fleet *fleet)
{
	return clock_steady_ns() + fleet->server_offset_ns;
}

/*
 * A heartbeat's time can never fall, and queries take its node for current until then. So a wall
 * clock that is far ahead for a moment must not get into one.
 */
static uint64_t heartbeat_now_ns(const struct fleet *fleet)
{
	uint64_t wall_ns = clock_wall_ns();
	uint64_t server_ns = server_now_ns(fleet);
	return wall_ns > server_ns + MAX_LEAD_NS ? server_ns - SECOND_NS : wall_ns;
}

struct outbox_job {
	struct writer_job job;
	const struct fleet *fleet;
	const struct receipts *receipts;
	uint64_t since_ns;
	bool lost;
	bool more;
};

static int prepare(struct writer_job *job, struct store *store)
{
	return outbox_prepare(store, &CONTAINER_OF(job, struct outbox_job, job)->more);
}

static int send_again(struct writer_job *job, struct store *store)
{
	const struct outbox_job *request = CONTAINER_OF(job, struct outbox_job, job);
	return outbox_send_again(store, request->since_ns, request->lost);
}

static int settle(struct writer_job *job, struct store *store)
{
	const struct outbox_job *request = CONTAINER_OF(job, struct outbox_job, job);
	/* The receipts have the ids of the file that the page was read from. */
	if (snapshot_is_outdated(request->fleet->snapshot))
		return 0;
	return outbox_settle(store, request->receipts->items, request->receipts->count,
			     request->fleet->seen_ns, request->fleet->complete_ns);
}

static int ask_writer(struct fleet *fleet, struct outbox_job request)
{
	request.fleet = fleet;
	do {
		if (round_is_out_of_time(fleet))
			return failure_set(
				&fleet->failure, -ECANCELED,
				"the daemon is stopping, and its time for sending has run out");
	} while (writer_call(fleet->writer, &request.job, &fleet->failure) == 0 && request.more);
	return fleet->failure.code;
}

static int mark_as_sent(struct fleet *fleet, const struct receipts *receipts)
{
	if (receipts->count == 0)
		return 0;
	return ask_writer(fleet, (struct outbox_job){.job.run = settle, .receipts = receipts});
}

int round_read_facts(struct fleet *fleet)
{
	int rc = snapshot_begin(fleet->snapshot);
	if (rc == 0)
		rc = outbox_read_facts(fleet->snapshot, &fleet->facts);
	failure_from_code(&fleet->failure, snapshot_end(fleet->snapshot, rc, &fleet->failure));

	pthread_mutex_lock(&fleet->lock);
	fleet->state.expired_records = fleet->facts.expired_records;
	/* Only the wall clock can say how long before this daemon's start the lag began. */
	uint64_t started_ns = fleet->started_ns + fleet->wall_offset_ns;
	if (fleet->facts.complete_ns && !fleet->next_expiry_ns)
		fleet->caught_up_ns = (int64_t)(MIN(fleet->facts.complete_ns, started_ns) -
						fleet->wall_offset_ns);
	pthread_mutex_unlock(&fleet->lock);
	return fleet->failure.code;
}

static int prepare_store(struct fleet *fleet)
{
	/* The facts are shown even while the store cannot be written. */
	ask_writer(fleet, (struct outbox_job){.job.run = prepare});
	return round_read_facts(fleet);
}

static int insert_heartbeat(struct fleet *fleet, uint64_t seen_ns, bool stopped, bool failing)
{
	struct insert row = {0};
	insert_number(&row, "node", fleet->facts.node);
	insert_text(&row, "name", fleet->settings->node_name);
	insert_number(&row, "seen_ns", seen_ns);
	insert_number(&row, "complete_ns", fleet->complete_ns);
	insert_number(&row, "interval_ns", pace_interval_ns(&fleet->pace));
	insert_byte(&row, "stopped", stopped);
	node_report_add(&fleet->report, &row, failing);
	insert_end_row(&row);
	return clickhouse_insert(fleet->server, "kprof.nodes", &row);
}

static int send_heartbeat(struct fleet *fleet, bool stopped)
{
	if (fleet->lagging_since_ns)
		return 0;
	/* It is also the row's version, so it rises even if the clock goes back. */
	uint64_t seen_ns = MAX(heartbeat_now_ns(fleet), fleet->seen_ns + 1);
	int rc = insert_heartbeat(fleet, seen_ns, stopped, false);
	if (rc == 0) {
		fleet->seen_ns = fleet->confirmed_ns = seen_ns;
		fleet->report.told_code = 0;
	}
	return rc;
}

static int read_last_heartbeat(struct fleet *fleet)
{
	struct select select = {0};
	select_column(&select, "seen_ns", SQL_NUMBER);
	select_column(&select, "complete_ns", SQL_NUMBER);
	select_column(&select, "stopped", SQL_BYTE);
	select_column(&select, "name", SQL_TEXT);
	sql_add(&select.sql, " FROM kprof.nodes WHERE node = %lu ORDER BY seen_ns DESC LIMIT 1",
		fleet->facts.node);
	struct result row;
	int rc = clickhouse_select(fleet->server, &select, &row);
	fleet->seen_ns = fleet->complete_ns = 0;
	if (!result_next(&row))
		return clickhouse_check_rows(fleet->server, &row, rc);
	fleet->seen_ns = result_number(&row, "seen_ns");
	fleet->complete_ns = result_number(&row, "complete_ns");
	bool stopped = result_byte(&row, "stopped");
	struct cursor text = result_value(&row, "name", SQL_TEXT);
	char *name = row_take_text(&text);
	rc = clickhouse_check_rows(fleet->server, &row, name ? 0 : -ENOMEM);
	if (rc == 0 && name && !stopped && strcmp(name, fleet->settings->node_name) != 0 &&
	    fleet->seen_ns + STORE_IN_USE_NS > heartbeat_now_ns(fleet))
		rc = failure_set(&fleet->failure, -EEXIST,
				 "%s sends from a copy of this store, and the two would overwrite "
				 "each other: delete the store on one of them",
				 name);
	free(name);
	return rc;
}

/* Counts the nodes, and notices a server that has restarted between two rounds. */
static int read_size_and_uptime(struct fleet *fleet)
{
	struct select select = {0};
	select_value(&select, "nodes", SQL_NUMBER, "uniqExact(node)");
	select_value(&select, "uptime_seconds", SQL_NUMBER, "toUInt64(uptime())");
	sql_add(&select.sql, " FROM kprof.nodes WHERE seen_ns > %lu",
		server_now_ns(fleet) - DAY_NS);
	uint64_t asked_ns = clock_steady_ns();
	struct result row;
	int rc = clickhouse_select(fleet->server, &select, &row);
	if (result_next(&row)) {
		fleet->pace.fleet_nodes = result_number(&row, "nodes");
		uint64_t uptime_ns = (result_number(&row, "uptime_seconds") + 1) * SECOND_NS;
		fleet->interrupted |= uptime_ns < asked_ns - fleet->checked_ns;
		fleet->checked_ns = clock_steady_ns();
	}
	return clickhouse_check_rows(fleet->server, &row, rc);
}

/* A server that is behind with its merges shows it here, long before it refuses anything. */
static int read_parts(struct fleet *fleet)
{
	struct select select = {0};
	select_value(&select, "parts", SQL_NUMBER, "count() AS parts");
	sql_add(&select.sql,
		" FROM system.parts WHERE active AND database = '%s' GROUP BY table, partition ORDER BY parts DESC LIMIT 1",
		upgrade_local_database(fleet->server));
	struct result row;
	int rc = clickhouse_select(fleet->server, &select, &row);
	bool was_holding = pace_waits_for_merges(&fleet->pace);
	fleet->pace.server_parts = result_next(&row) ? result_number(&row, "parts") : 0;
	if (pace_waits_for_merges(&fleet->pace) && !was_holding)
		log_info("ClickHouse has %lu parts in a partition, so sending waits for its merges",
			 fleet->pace.server_parts);
	if (rc != -EPERM)
		return clickhouse_check_rows(fleet->server, &row, rc);
	fleet->failure = (struct failure){0};
	return 0;
}

/* Has the store send again what was confirmed after the heartbeat of since_ns. */
static int rewind_outbox(struct fleet *fleet, uint64_t since_ns, bool lost)
{
	fleet_page_release(&fleet->page);
	return ask_writer(
		fleet,
		(struct outbox_job){.job.run = send_again, .since_ns = since_ns, .lost = lost});
}

/* Returns 1 if the fleet has lost data. While it may just be late, the node trusts its memory. */
static int compare_heartbeats(struct fleet *fleet)
{
	uint64_t told_ns = MAX(fleet->facts.told_ns, fleet->confirmed_ns);
	bool is_lacking = fleet->seen_ns < told_ns;
	uint64_t since_ns = fleet->lagging_since_ns ?: clock_steady_ns();
	int rc = 0;
	if (is_lacking && clock_steady_ns() - since_ns < MAX_REPLICA_LAG_NS)
		rc = replica_may_catch_up(fleet->server, fleet->facts.node, told_ns,
					  &fleet->failure);
	if (rc < 0)
		return rc;
	if (rc == 0) {
		fleet->lagging_since_ns = 0;
		return is_lacking;
	}
	if (!fleet->lagging_since_ns)
		log_info(
			"the replica at %s is behind; new data is sent, and the rest is left to it",
			clickhouse_url(fleet->server));
	fleet->lagging_since_ns = since_ns;
	fleet->seen_ns = told_ns;
	return 0;
}

static int make_up_for_loss(struct fleet *fleet)
{
	int rc = compare_heartbeats(fleet);
	bool lost = rc == 1;
	if (rc < 0 || !(lost || fleet->interrupted))
		return rc;
	if (lost)
		log_info("the fleet has lost data of this node, which is sent again");
	/* The store dates rows by the heartbeat before them, which may be a long interval older. */
	uint64_t since_ns = MAX(fleet->seen_ns, UNSYNCED_NS) - UNSYNCED_NS;
	if (lost)
		since_ns -= MIN(since_ns, pace_longest_gap_ns(&fleet->pace));
	else if (fleet->facts.told_ns + pace_longest_gap_ns(&fleet->pace) >= since_ns)
		since_ns = MIN(since_ns, fleet->facts.told_ns);
	rc = rewind_outbox(fleet, since_ns, lost);
	if (rc == 0) {
		fleet->interrupted = false;
		fleet->confirmed_ns = fleet->seen_ns;
	}
	return rc;
}

static int make_up_for_old_tables(struct fleet *fleet)
{
	uint64_t node = fleet->facts.node;
	bool is_lacking = upgrade_would_keep_more(fleet->server);
	if (fleet->columns == (is_lacking ? COLUMNS_LACKING : COLUMNS_WHOLE))
		return 0;
	int rc;
	if (is_lacking) {
		log_info(
			"the fleet's tables are of an earlier release, and get only what they have columns for: run 'kprofctl fleet init'");
		rc = omissions_open(fleet->server, node, fleet->seen_ns);
	} else {
		uint64_t since_ns = 0;
		rc = omissions_find(fleet->server, node, &since_ns);
		if (rc == 1)
			rc = rewind_outbox(fleet, since_ns, false)
				     ?: omissions_close(fleet->server, node);
	}
	if (rc == 0)
		fleet->columns = is_lacking ? COLUMNS_LACKING : COLUMNS_WHOLE;
	return rc;
}

/* It runs at least once in each interval, even while the node holds its inserts back. */
static int check_fleet(struct fleet *fleet)
{
	if (snapshot_is_outdated(fleet->snapshot)) {
		snapshot_renew(fleet->snapshot);
		fleet_page_release(&fleet->page);
		fleet->confirmed_ns = 0;
	}
	/* The policy must reach a node that cannot write its store, too. */
	int rc = fleet_tables_check(fleet->server, &fleet->retention, &fleet->failure);
	fleet->is_connected = rc == 0;
	if (rc == 0) {
		fleet->server_offset_ns = fleet->retention.server_ns - clock_steady_ns();
		node_report_follow_policy(&fleet->report, fleet->server, &fleet->failure);
	}
	struct failure checking = fleet->failure;
	fleet->failure = (struct failure){0};
	if (prepare_store(fleet) == 0)
		fleet->failure = checking;
	if (fleet->failure.code)
		return fleet->failure.code;
	rc = read_size_and_uptime(fleet);
	if (rc == 0)
		rc = read_parts(fleet);
	return rc == 0 ? read_last_heartbeat(fleet) : rc;
}

static int send_notes(struct fleet *fleet, enum outbox_item item)
{
	struct fleet_notes notes = {.item = item, .node = fleet->facts.node};
	int rc;
	do {
		rc = snapshot_begin(fleet->snapshot);
		if (rc == 0)
			rc = fleet_notes_read(&notes, fleet->snapshot);
		rc = snapshot_end(fleet->snapshot, rc, &fleet->failure);
		if (rc == 0)
			rc = fleet_notes_send(&notes, fleet->server, &fleet->failure);
		fleet_notes_release(&notes);
		if (rc == 0)
			rc = mark_as_sent(fleet, &notes.receipts);
	} while (rc == 0 && notes.receipts.count == PAGE_MAX_RECEIPTS);
	return failure_from_code(&fleet->failure, rc);
}

static int send_pages(struct fleet *fleet)
{
	struct fleet_page_walk walk = {.last_period = fleet->facts.last_period};
	int rc = 0;
	while (rc == 0 && !walk.ended) {
		/* By a clock that is behind, new data would look old enough to be dropped. */
		walk.now_ns = MAX(heartbeat_now_ns(fleet), server_now_ns(fleet) - 2 * SECOND_NS);
		rc = snapshot_begin(fleet->snapshot);
		if (rc == 0)
			rc = fleet_page_fill(&fleet->page, fleet->snapshot, &walk);
		rc = snapshot_end(fleet->snapshot, rc, &fleet->failure);
		if (rc == 0)
			rc = fleet_page_send(&fleet->page, fleet->server);
		if (rc == 0)
			rc = mark_as_sent(fleet, &fleet->page.receipts);
		if (rc == 0 && !walk.ended &&
		    heartbeat_now_ns(fleet) > fleet->seen_ns + pace_interval_ns(&fleet->pace))
			rc = send_heartbeat(fleet, false);
	}
	return rc;
}

static int send_round(struct fleet *fleet, bool last, uint64_t begun_ns)
{
	int rc = make_up_for_loss(fleet);
	if (rc == 0)
		rc = make_up_for_old_tables(fleet);
	if (rc == 0)
		rc = prepare_store(fleet);
	/* The fleet knows of a node before it has any of its data, and so can call it late. */
	if (rc == 0 && fleet->complete_ns == 0)
		rc = send_heartbeat(fleet, false);
	if (rc < 0)
		return rc;

	uint64_t complete_ns = heartbeat_now_ns(fleet);
	complete_ns -= MIN(complete_ns, clock_steady_ns() - begun_ns);
	/* Erasing is the one long statement. If it fails, new data need not wait for it. */
	send_notes(fleet, OUTBOX_CLEARED);
	struct failure erasing = fleet->failure;
	fleet->failure = (struct failure){0};
	rc = send_pages(fleet);
	if (rc == 0)
		rc = send_notes(fleet, OUTBOX_EXPIRED);
	if (rc == 0 && !erasing.code)
		fleet->complete_ns = complete_ns;
	if (rc == 0)
		rc = send_heartbeat(fleet, last && !erasing.code);
	if (rc == 0)
		fleet->failure = erasing;
	return rc < 0 ? rc : erasing.code;
}

static void expire_if_due(struct fleet *fleet)
{
	bool first = fleet->next_expiry_ns == 0;
	if (clock_steady_ns() < fleet->next_expiry_ns || finish_by_ns(fleet) != NEVER)
		return;
	fleet->next_expiry_ns = clock_steady_ns() + EXPIRY_INTERVAL_NS;
	/* The fleet may drop names with their hours. */
	if (!first)
		fleet_page_release(&fleet->page);
	/* The server may share this machine's clock, so a jump counts only once it has lasted. */
	uint64_t steady_ns = clock_steady_ns();
	uint64_t wall_ns = clock_wall_ns();
	uint64_t now_ns = MIN(wall_ns, steady_ns + fleet->wall_offset_ns);
	fleet->wall_offset_ns = wall_ns - steady_ns;
	uint64_t dropped = 0;
	if (fleet->cannot_expire)
		return;
	int rc = expiry_drop_old(fleet->server, &fleet->retention, now_ns, &dropped,
				 &fleet->failure);
	fleet->cannot_expire = rc == -EPERM;
	if (fleet->cannot_expire)
		log_info(
			"the fleet has old data, which this node's user may not drop: an administrator must run 'kprofctl fleet expire' daily");
	else if (rc < 0)
		log_error("cannot expire the fleet's old data: %s", fleet->failure.message);
	else if (dropped)
		log_info("dropped %lu old partition(s) of the fleet", dropped);
}

/* An overloaded server has lost nothing, and must not be sent anything twice. */
static bool is_outage(int rc)
{
	return rc < 0 && rc != -EBUSY;
}

/*
 * Writes the last heartbeat again with the error, once for each cause. Its time stays, so that it
 * says nothing new about the node's data.
 */
static void report_failure(struct fleet *fleet)
{
	struct node_report *report = &fleet->report;
	report->sending = fleet->failure;
	report->sending_ns = clock_wall_ns();
	int code = fleet->failure.code;
	if (!fleet->is_connected || !is_outage(code) || code == report->told_code ||
	    round_is_out_of_time(fleet))
		return;
	if (read_last_heartbeat(fleet) == 0 && fleet->seen_ns &&
	    insert_heartbeat(fleet, fleet->seen_ns, false, true) == 0)
		report->told_code = code;
}

/* Says once when trouble starts, and once when it ends. */
static void note_round(struct fleet *fleet, int rc, uint64_t begun_ns)
{
	if (rc < 0)
		fleet_page_release(&fleet->page);

	pthread_mutex_lock(&fleet->lock);
	int before = fleet->state.failure.code;
	fleet->state.failure = fleet->failure;
	if (rc == 0)
		fleet->caught_up_ns = (int64_t)begun_ns;
	pthread_mutex_unlock(&fleet->lock);
	/* Once for each outage: a backlog that is often cut off must still get shorter. */
	fleet->interrupted |= is_outage(rc) && !is_outage(before) && fleet->next_expiry_ns;

	if (rc < 0 && fleet->failure.code != before)
		log_error("cannot send to the fleet: %s; the store keeps the data meanwhile",
			  fleet->failure.message);
	else if (rc == 0 && before)
		log_info("sending to the fleet again");
	if (rc == 0)
		expire_if_due(fleet);
	else
		report_failure(fleet);
	pace_note_round(&fleet->pace, rc, clock_steady_ns());
}

void round_attend(struct fleet *fleet, enum occasion occasion)
{
	fleet->failure = (struct failure){0};
	uint64_t begun_ns = clock_steady_ns();
	int rc = check_fleet(fleet);
	if (rc == 0 && occasion == OCCASION_CHECK && clock_steady_ns() < pace_due_ns(&fleet->pace))
		return;
	if (rc == 0)
		rc = send_round(fleet, occasion == OCCASION_LAST, begun_ns);
	note_round(fleet, failure_from_code(&fleet->failure, rc), begun_ns);
}
