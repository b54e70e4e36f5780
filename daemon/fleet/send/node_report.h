/*
 * The node's side of a rollout: it follows the fleet's policy, and adds to its heartbeat what
 * `kprofctl fleet nodes` shows. Only the sender's thread may call.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/policy/keeper.h"
#include "daemon/store/write/writer.h"

/* Start it as zeros except for the first two, which are borrowed. */
struct node_report {
	struct policy_keeper *policy;
	struct writer *writer;
	/* Why the fleet's rules could not be read at the last try. */
	struct failure fetching;
	/* The last failure to send, which may be over, and its wall time. */
	struct failure sending;
	uint64_t sending_ns;
	/* The fleet has been told that sending fails with this code, or else it is 0. */
	int told_code;
};

/*
 * Fetches the fleet's rules from a connected server, and gives them to the keeper. `failure` is the
 * one that clickhouse_new was given. It is left as it was, since sending must go on.
 */
void node_report_follow_policy(struct node_report *report, struct clickhouse *server,
			       struct failure *failure);

/* Adds the report's columns to a row of kprof.nodes. With `failing`, the last failure still lasts.
 */
void node_report_add(struct node_report *report, struct insert *row, bool failing);
