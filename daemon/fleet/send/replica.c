/* Asks a replica whether it has anything left to fetch. */
#include "daemon/fleet/send/replica.h"

#include <errno.h>

#include "daemon/fleet/schema/upgrade.h"

/* It is one statement, since a load balancer could pass two to different replicas. */
static int is_fetching(struct clickhouse *server, uint64_t node, uint64_t told_ns)
{
	struct select select = {0};
	select_value(&select, "seen_ns", SQL_NUMBER, "max(seen_ns)");
	select_value(&select, "behind", SQL_NUMBER,
		     "toUInt64(assumeNotNull((SELECT count() FROM system.replicas"
		     " WHERE database = 'kprof' AND table = 'nodes' AND (is_readonly"
		     " OR inserts_in_queue > 0 OR absolute_delay > 0"
		     " OR (log_max_index > 0 AND log_pointer <= log_max_index)))))");
	sql_add(&select.sql, " FROM kprof.nodes WHERE node = %lu", node);
	struct result row;
	int rc = clickhouse_select(server, &select, &row);
	if (!result_next(&row))
		return clickhouse_check_rows(server, &row, rc ?: -EBADMSG);
	return result_number(&row, "behind") > 0 || result_number(&row, "seen_ns") >= told_ns;
}

int replica_may_catch_up(struct clickhouse *server, uint64_t node, uint64_t told_ns,
			 struct failure *failure)
{
	/* The node's rows may be on another server, whose state this one does not show. */
	if (upgrade_is_shard(server))
		return upgrade_is_replicated(server);
	/* Several servers that are not shards get each other's rows in some way of their own. */
	if (!upgrade_is_replicated(server))
		return clickhouse_url_count(server) > 1;
	int rc = is_fetching(server, node, told_ns);
	if (rc != -EPERM)
		return rc;
	*failure = (struct failure){0};
	return 1;
}
