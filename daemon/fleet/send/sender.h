/* The thread that sends the store's rollups to ClickHouse. Any thread may call. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/store/write/writer.h"

#define FLEET_NODE_NAME_BYTES 256

struct fleet;

struct fleet_settings {
	/* With no URL there is no fleet. */
	struct clickhouse_settings clickhouse;
	uint64_t interval_ns;
	/* What the fleet calls this node. */
	char node_name[FLEET_NODE_NAME_BYTES];
};

/* Borrows the settings, the file and the writer. */
int fleet_start(const struct fleet_settings *settings, const struct store_file *file,
		struct writer *writer, struct fleet **out, struct failure *failure);
/* Takes NULL. Sends what is left, for a few seconds at most, and frees it. Needs the writer. */
void fleet_finish(struct fleet *fleet);
/* Takes NULL. Sends now, without waiting for the interval to end. */
void fleet_wake(struct fleet *fleet);

struct fleet_state {
	/* The fleet has everything that reached this daemon longer ago than this. */
	uint64_t lag_ns;
	/* At most this many records have ever expired here before they could be sent. */
	uint64_t expired_records;
	/* Why nothing is being sent just now. */
	struct failure failure;
};

/* Takes NULL, and is then all zeros. */
struct fleet_state fleet_state(struct fleet *fleet);
