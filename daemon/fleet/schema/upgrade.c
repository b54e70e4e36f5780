/* Compares the declared tables with those of a server, and makes what it lacks. */
#include "daemon/fleet/schema/upgrade.h"

#include <stdio.h>
#include <string.h>

#include "daemon/fleet/schema/declared.h"
#include "daemon/fleet/schema/job_copy.h"

bool upgrade_is_shard(const struct clickhouse *server)
{
	return clickhouse_has(server, "kprof_shard.periods", NULL);
}

const char *upgrade_local_database(const struct clickhouse *server)
{
	return upgrade_is_shard(server) ? "kprof_shard" : "kprof";
}

bool upgrade_is_replicated(const struct clickhouse *server)
{
	return clickhouse_has(server, "replicated",
			      upgrade_is_shard(server) ? "kprof_shard.rollups" : "kprof.rollups");
}

static bool has_column(const struct clickhouse *server, const char *database,
		       const struct declared_table *table, const struct declared_column *column)
{
	char name[2 * DECLARED_NAME_BYTES];
	snprintf(name, sizeof(name), "%s.%s", database, table->name);
	return clickhouse_has(server, name, column->name);
}

bool upgrade_would_keep_more(const struct clickhouse *server)
{
	for (struct declared_table table = declared_tables(false); declared_next_table(&table);)
		for (struct declared_column column = {0}; declared_next_column(&table, &column);)
			if (table.partitioning != PARTITIONED_NOT &&
			    strcmp(table.name, JOB_COPY_TABLE) != 0 &&
			    !has_column(server, "kprof", &table, &column))
				return true;
	return false;
}

/* The cluster.sql of an earlier release leaves the later tables behind, so they are moved here. */
static int make_table(struct clickhouse *server, const struct declared_table *table)
{
	const char *database = upgrade_local_database(server);
	const char *name = table->name;
	bool is_public = clickhouse_has(server, "kprof", name);
	struct buffer sql = {0};
	int rc = 0;
	if (!clickhouse_has(server, database, name)) {
		if (is_public)
			sql_add(&sql, "RENAME TABLE kprof.%s TO kprof_shard.%s", name, name);
		else
			sql_add(&sql, "CREATE TABLE IF NOT EXISTS %s.%s (%.*s)%.*s", database, name,
				table->columns.length, table->columns.text, table->engine.length,
				table->engine.text);
		rc = clickhouse_execute(server, &sql);
		is_public = false;
	}
	if (rc < 0 || is_public || !upgrade_is_shard(server))
		return rc;
	sql_add(&sql,
		"CREATE TABLE IF NOT EXISTS kprof.%s AS kprof_shard.%s"
		" ENGINE = Distributed(kprof, kprof_shard, %s, node)",
		name, name, name);
	return clickhouse_execute(server, &sql);
}

static int add_columns(struct clickhouse *server, const char *database,
		       const struct declared_table *table)
{
	/*
	 * Another replica may be about to pass the column on. Servers that are too old for these
	 * words wait for all replicas instead.
	 */
	const char *unless =
		clickhouse_has(server, "setting", "async_insert") ? " IF NOT EXISTS" : "";
	struct buffer sql = {0};
	for (struct declared_column column = {0}; declared_next_column(table, &column);) {
		if (has_column(server, database, table, &column))
			continue;
		if (sql.length)
			sql_add(&sql, ",");
		else
			sql_add(&sql, "ALTER TABLE %s.%s", database, table->name);
		sql_add(&sql, " ADD COLUMN%s %.*s", unless, column.definition.length,
			column.definition.text);
	}
	return sql.length || sql.failed ? clickhouse_execute(server, &sql) : 0;
}

int upgrade_tables(struct clickhouse *server)
{
	struct buffer sql = {0};
	sql_add(&sql, "CREATE DATABASE IF NOT EXISTS kprof");
	int rc = clickhouse_execute(server, &sql) ?: job_copy_reset_if_broken(server);
	struct declared_table table = declared_tables(upgrade_is_replicated(server));
	while (rc == 0 && declared_next_table(&table))
		rc = make_table(server, &table);
	if (rc == 0)
		rc = clickhouse_connect(server);
	for (table = declared_tables(false); rc == 0 && declared_next_table(&table);) {
		/* Daemons write a column once the distributed table has it, so that one is last. */
		if (upgrade_is_shard(server))
			rc = add_columns(server, "kprof_shard", &table);
		if (rc == 0)
			rc = add_columns(server, "kprof", &table);
	}
	return rc;
}
