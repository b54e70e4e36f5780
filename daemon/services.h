/* The parts of the daemon that answers and metrics are made from. */
#pragma once

#include "daemon/fleet/send/sender.h"
#include "daemon/ingest/ingest.h"

struct services {
	/* NULL in a private daemon that has only a fleet. */
	struct store_file *file;
	/* Both are NULL if the file is only read. */
	struct writer *writer;
	struct ingest *ingest;
	/* NULL if there is no fleet. */
	const struct clickhouse_settings *clickhouse;
	/* NULL if nothing is sent to it. */
	struct fleet *fleet;
};
