/* The thread that sends the store's rollups to ClickHouse. Any thread may call. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/policy/keeper.h"
#include "daemon/store/write/writer.h"

#define FLEET_NODE_NAME_BYTES 256

struct fleet;

struct fleet_settings {
	/* With no URL there is no fleet. */
	struct clickhouse_settings clickhouse;
	/* It is 0 if it follows the size of the fleet. */
	uint64_t interval_ns;
	/* What the fleet calls this node. */
	char node_name[FLEET_NODE_NAME_BYTES];
};

/* Starts the thread, which borrows all but its last two arguments until fleet_finish. */
int fleet_start(const struct fleet_settings *settings, const struct store_file *file,
		struct writer *writer, struct policy_keeper *policy, struct fleet **out,
		struct failure *failure);
/*
 * Sends what is left, for a few seconds at most, and frees the sender. The writer must still be
 * running. It does nothing if `fleet` is NULL.
 */
void fleet_finish(struct fleet *fleet);
/* Starts a round without waiting for the interval to end. It does nothing if `fleet` is NULL. */
void fleet_wake(struct fleet *fleet);

struct fleet_state {
	/* The fleet has everything that reached this daemon longer ago than this. */
	uint64_t lag_ns;
	/* At most this many records have ever expired here before they could be sent. */
	uint64_t expired_records;
	/* Why nothing is being sent just now. */
	struct failure failure;
};

/* Returns a copy of the sender's state, which is all zeros if `fleet` is NULL. */
struct fleet_state fleet_state(struct fleet *fleet);
