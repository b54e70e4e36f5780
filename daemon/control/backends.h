/* The parts of the daemon that a request on the control socket can be answered from. */
#pragma once

#include "daemon/fleet/send/sender.h"
#include "daemon/ingest/ingest.h"

/* The server owns all of them, and they outlive every control connection. */
struct backends {
	/* The node's store. It is NULL in a private daemon that only asks the fleet. */
	struct store_file *file;
	/* The writer and ingest are both NULL if the store is opened only for reading. */
	struct writer *writer;
	struct ingest *ingest;
	/* It is NULL in a private daemon. */
	struct policy_keeper *policy;
	/* How to reach the fleet. It is NULL if no fleet is configured. */
	const struct clickhouse_settings *clickhouse;
	/* The thread that sends to the fleet. It is NULL if this daemon sends nothing. */
	struct fleet *fleet;
};
