/* Drops the fleet's old partitions. */
#pragma once

#include "daemon/fleet/schema/fleet_tables.h"

/*
 * Drops the old partitions of the server that answers, and of no other shard, and adds their number
 * to *dropped. They must be old both at now_ns and by the server's clock, which fleet_tables_check
 * has put into the retention. `failure` must be the one which clickhouse_new was given.
 */
int expiry_drop_old(struct clickhouse *server, const struct fleet_retention *retention,
		    uint64_t now_ns, uint64_t *dropped, struct failure *failure);
