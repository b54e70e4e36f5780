/* The sender's state, and the work that its thread does each time it wakes. */
#pragma once

#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/fleet/send/node_report.h"
#include "daemon/fleet/send/pace.h"
#include "daemon/fleet/send/page.h"
#include "daemon/fleet/send/sender.h"

/* This is finish_by_ns until the daemon stops. */
#define NEVER UINT64_MAX

struct fleet {
	const struct fleet_settings *settings;
	struct writer *writer;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool woken;
	/* On the steady clock. */
	uint64_t finish_by_ns;
	/* Lag counts from this time on the steady clock, which may lie before its zero. */
	int64_t caught_up_ns;
	struct fleet_state state;

	/* The thread's own. */
	struct clickhouse *server;
	struct snapshot *snapshot;
	struct failure failure;
	struct outbox_facts facts;
	struct fleet_retention retention;
	struct fleet_page page;
	/* The server's clock is ahead of the steady clock by this much. It is 0 until it is known.
	 */
	uint64_t server_offset_ns;
	/* At the last expiry, or the start, the wall clock was ahead of the steady one by this
	 * much. */
	uint64_t wall_offset_ns;
	/* The sender was started at this time on the steady clock. */
	uint64_t started_ns;
	/* As the fleet has them. */
	uint64_t seen_ns;
	uint64_t complete_ns;
	/* ClickHouse has confirmed this heartbeat of this node, since the daemon started. */
	uint64_t confirmed_ns;
	/* On the steady clock: since when the server has lacked it and may be a replica, or 0. */
	uint64_t lagging_since_ns;
	/* On the steady clock: when the latest check that succeeded began. */
	uint64_t checked_ns;
	struct pace pace;
	struct node_report report;
	/* The latest check has found a server. */
	bool is_connected;
	/* Whether the tables lack columns that the node sends. Only a check can tell. */
	enum {
		COLUMNS_UNKNOWN,
		COLUMNS_LACKING,
		COLUMNS_WHOLE
	} columns;
	/* The daemon's user may not drop partitions. */
	bool cannot_expire;
	/* On the steady clock. 0 until a round has succeeded. */
	uint64_t next_expiry_ns;
	/* Either side may have gone down since the latest rows were confirmed. */
	bool interrupted;
};

enum occasion {
	/* A round follows the check only if it is due. */
	OCCASION_CHECK,
	OCCASION_WOKEN,
	OCCASION_LAST,
};

/* Checks the fleet, sends a round if the occasion calls for one, and notes how that went. */
void round_attend(struct fleet *fleet, enum occasion occasion);
/* Reads from the store what the fleet has been told. Returns 0 or a negative errno. */
int round_read_facts(struct fleet *fleet);
/* Returns whether the daemon is stopping and has no time left. The context is a struct fleet. */
bool round_is_out_of_time(void *context);
