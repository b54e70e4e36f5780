/* Brings one server's tables up to what tables.sql declares. Call clickhouse_connect first. */
#pragma once

#include "daemon/fleet/client/clickhouse.h"

bool upgrade_is_shard(const struct clickhouse *server);
/* Returns the database in which the server keeps its own rows: kprof, or kprof_shard. */
const char *upgrade_local_database(const struct clickhouse *server);
/* Returns whether the server's own tables are replicated. */
bool upgrade_is_replicated(const struct clickhouse *server);
/* Returns whether the server lacks a table or a column that this release fills from its store. */
bool upgrade_would_keep_more(const struct clickhouse *server);
/*
 * Makes the tables and adds the columns that are missing. A new table is sharded and replicated if
 * the others are. It may be interrupted and repeated, and daemons may send meanwhile.
 */
int upgrade_tables(struct clickhouse *server);
