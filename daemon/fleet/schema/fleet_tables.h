/* The fleet's tables as a whole: checking and making them. See tables.sql. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "proto/util/clock.h"

#define FLEET_SCHEMA_VERSION 1
/* A partition of minutes spans a day. A partition of hours, names or sources spans an "era". */
#define FLEET_MINUTES_PARTITION_NS DAY_NS
#define FLEET_ERA_NS (32 * DAY_NS)

struct fleet_retention {
	uint64_t minutes_ns;
	uint64_t hours_ns;
	/* The settings were chosen at this time, or never if it is 0. */
	uint64_t set_ns;
	/* When they were read, the server's clock showed less than a second before this. */
	uint64_t server_ns;
};

/* Where a function takes `failure`, that must be the one which clickhouse_new was given. */

/*
 * Connects, and reads the retention in force. It fails if the tables are missing or of another
 * version.
 */
int fleet_tables_check(struct clickhouse *server, struct fleet_retention *retention,
		       struct failure *failure);
/*
 * Makes the tables and columns that are missing. A zero in *retention is replaced with the value in
 * force.
 */
int fleet_tables_create(struct clickhouse *server, struct fleet_retention *retention,
			struct failure *failure);
