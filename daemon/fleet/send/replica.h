/*
 * Tells a replica that is behind from a fleet that has lost data. Both lack a heartbeat that
 * ClickHouse has confirmed, but the first will get it, and all the rest, by itself.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"

/*
 * Call this when the server has shown no heartbeat of the node as late as told_ns. Returns 1 if
 * it may still get one, and 0 if that is lost. `failure` is the one which clickhouse_new was given.
 */
int replica_may_catch_up(struct clickhouse *server, uint64_t node, uint64_t told_ns,
			 struct failure *failure);
