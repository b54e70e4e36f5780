/*
 * Daemons of any release insert into `rollups` alone, and a materialized view passes each insert on
 * to the copy. The rows from before the view are copied once. A row that comes both ways replaces
 * itself. Which tables a server has in its own database tells how far it has come:
 *
 *     by_job_view                    new rows are copied
 *     by_job_view, by_job_copying    so were the older ones, up to the last period in that table
 *     by_job_view, by_job_copied     all rows were, on all replicas of this shard
 *
 * A view sees only the inserts that come to its own replica, so each replica takes these steps. A
 * reader learns of the other shards through a distributed table over by_job_copied, which fails
 * while any of them lacks it.
 *
 * A replica may be added later, and take inserts before it has a view. So each replica that has
 * copied its rows joins an empty replicated table, by_job_members. The copy is read only while that
 * table has as many replicas as `rollups`. On shards, by_job_replicas shows those of all shards.
 */
#include "daemon/fleet/schema/job_copy.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/fleet/schema/erasure.h"
#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/fleet/schema/upgrade.h"
#include "proto/util/array.h"

#define VIEW "by_job_view"
#define COPYING "by_job_copying"
#define COPIED "by_job_copied"
#define MEMBERS "by_job_members"
#define REPLICAS "by_job_replicas"

/* One statement copies whole periods until it has about this many rows, which takes seconds. */
#define ROWS_PER_STATEMENT 1000000
#define POLL_US 100000

static bool has_own(const struct clickhouse *server, const char *table)
{
	return clickhouse_has(server, upgrade_local_database(server), table);
}

/* Sends a statement that gives one row with one number. */
static int read_number(struct clickhouse *server, struct select *select, uint64_t *number)
{
	struct result row;
	int rc = clickhouse_select(server, select, &row);
	if (!result_next(&row))
		return clickhouse_check_rows(server, &row, rc ?: -EBADMSG);
	*number = result_number(&row, "number");
	return clickhouse_check_rows(server, &row, 0);
}

/* Returns 1 if all replicas have joined, 0 if some may not have, or a negative errno. */
static int all_replicas_are_members(struct clickhouse *server)
{
	/* A server that cannot ask its Keeper counts 0 replicas. */
	struct select select = {.may_share = true};
	select_value(&select, "number", SQL_NUMBER,
		     "toUInt64(min(total_replicas) > 0 AND"
		     " sumIf(toUInt64(total_replicas), table = 'rollups') ="
		     " sumIf(toUInt64(total_replicas), table = '" MEMBERS "'))");
	sql_add(&select.sql,
		" FROM %s WHERE database = '%s' AND table IN ('rollups', '" MEMBERS "')",
		upgrade_is_shard(server) ? "kprof." REPLICAS : "system.replicas",
		upgrade_local_database(server));
	uint64_t are_all = 0;
	return read_number(server, &select, &are_all) ?: are_all == 1;
}

int job_copy_is_complete(struct clickhouse *server, struct failure *failure)
{
	if (!has_own(server, VIEW) || !has_own(server, COPIED) || !has_own(server, JOB_COPY_TABLE))
		return 0;
	int rc = 0;
	if (upgrade_is_shard(server)) {
		struct select select = {.may_share = true};
		uint64_t rows;
		select_value(&select, "number", SQL_NUMBER, "count() FROM kprof." COPIED);
		rc = read_number(server, &select, &rows);
	}
	if (rc == 0)
		rc = upgrade_is_replicated(server) ? all_replicas_are_members(server) : 1;
	/* A shard that is really down fails the next statement too. */
	if (rc != -ENOENT && rc != -EHOSTDOWN)
		return rc;
	*failure = (struct failure){0};
	return 0;
}

static int drop_steps(struct clickhouse *server, const char *database)
{
	static const char *const tables[] = {MEMBERS, COPIED, COPYING, VIEW};
	/* Newer servers would stay among a dropped table's replicas for some minutes. */
	const char *at_once = clickhouse_has(server, "setting", "async_insert") ? " SYNC" : "";
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(tables); i++) {
		if (!clickhouse_has(server, database, tables[i]))
			continue;
		struct buffer sql = {0};
		sql_add(&sql, "DROP TABLE IF EXISTS %s.%s%s", database, tables[i], at_once);
		rc = clickhouse_execute(server, &sql);
	}
	return rc;
}

static bool view_copies_every_column(const struct clickhouse *server)
{
	const char *view = upgrade_is_shard(server) ? "kprof_shard." VIEW : "kprof." VIEW;
	struct declared_table table = declared_find_table("rollups");
	for (struct declared_column column = {0}; declared_next_column(&table, &column);)
		if (!clickhouse_has(server, view, column.name))
			return false;
	return true;
}

int job_copy_reset_if_broken(struct clickhouse *server)
{
	/* The cluster.sql of release 0.1.0 moves the rollups away from the view. */
	int rc = upgrade_is_shard(server) && clickhouse_has(server, "kprof", VIEW)
			 ? drop_steps(server, "kprof")
			 : 0;
	if (rc < 0 || (has_own(server, "rollups") && view_copies_every_column(server) &&
		       has_own(server, JOB_COPY_TABLE)))
		return rc;
	return drop_steps(server, upgrade_local_database(server));
}

static void add_columns_of_rollups(struct buffer *sql)
{
	struct declared_table table = declared_find_table("rollups");
	for (struct declared_column column = {0}; declared_next_column(&table, &column);)
		sql_add(sql, ", %s", column.name);
}

static void add_copied_rows(struct buffer *sql, const char *database)
{
	sql_add(sql, " SELECT " JOB_COPY_KEY_SQL " AS job_key");
	add_columns_of_rollups(sql);
	sql_add(sql, " FROM %s.rollups", database);
}

static int make_view(struct clickhouse *server, const char *database)
{
	struct buffer sql = {0};
	sql_add(&sql,
		"CREATE MATERIALIZED VIEW IF NOT EXISTS %s." VIEW " TO %s." JOB_COPY_TABLE " AS",
		database, database);
	add_copied_rows(&sql, database);
	int rc = clickhouse_execute(server, &sql);
	if (rc < 0)
		return rc;
	sql_add(&sql,
		"CREATE TABLE IF NOT EXISTS %s." COPYING " (hourly UInt8, until_ns UInt64)"
		" ENGINE = MergeTree() ORDER BY (hourly, until_ns)",
		database);
	return clickhouse_execute(server, &sql);
}

/* An insert that began before the view was made passes it by, and has no rows to copy yet. */
static int await_earlier_inserts(struct clickhouse *server)
{
	uint64_t began_ns = clock_steady_ns();
	for (;;) {
		struct select select = {0};
		select_value(&select, "number", SQL_NUMBER,
			     "count() FROM system.processes WHERE elapsed * 1000 >= %lu"
			     " AND match(query, '(?is)^[[:space:]]*INSERT.*rollups[^_]')",
			     (clock_steady_ns() - began_ns) / MILLISECOND_NS);
		uint64_t running = 0;
		int rc = read_number(server, &select, &running);
		if (rc < 0 || running == 0)
			return rc;
		usleep(POLL_US);
	}
}

/* Copies the periods that start in a window, and notes that it has. */
static int copy_periods(struct clickhouse *server, const char *database, bool hourly,
			uint64_t from_ns, uint64_t until_ns)
{
	struct buffer sql = {0};
	sql_add(&sql, "INSERT INTO %s." JOB_COPY_TABLE " (job_key", database);
	add_columns_of_rollups(&sql);
	sql_add(&sql, ")");
	add_copied_rows(&sql, database);
	sql_add(&sql, " WHERE hourly = %d AND start_ns >= %lu AND start_ns < %lu", hourly, from_ns,
		until_ns);
	int rc = clickhouse_execute(server, &sql);
	if (rc < 0)
		return rc;
	sql_add(&sql, "INSERT INTO %s." COPYING " VALUES (%d, %lu)", database, hourly, until_ns);
	return clickhouse_execute(server, &sql);
}

struct period_size {
	uint64_t start_ns;
	uint64_t rows;
};

/* Appends a period_size for each period that is still to be copied, in the sequence of time. */
static int list_periods(struct clickhouse *server, const char *database, bool hourly,
			struct buffer *periods)
{
	struct select select = {0};
	uint64_t from_ns = 0;
	select_value(&select, "number", SQL_NUMBER, "maxIf(until_ns, hourly = %d) FROM %s." COPYING,
		     hourly, database);
	int rc = read_number(server, &select, &from_ns);
	if (rc < 0)
		return rc;
	select_column(&select, "start_ns", SQL_NUMBER);
	select_value(&select, "rows", SQL_NUMBER, "count()");
	sql_add(&select.sql,
		" FROM %s.rollups WHERE hourly = %d AND start_ns >= %lu"
		" GROUP BY start_ns ORDER BY start_ns",
		database, hourly, from_ns);
	struct result rows;
	rc = clickhouse_select(server, &select, &rows);
	while (result_next(&rows)) {
		struct period_size period = {result_number(&rows, "start_ns"),
					     result_number(&rows, "rows")};
		buffer_append(periods, &period, sizeof(period));
	}
	return clickhouse_check_rows(server, &rows, periods->failed ? -ENOMEM : rc);
}

static int copy_earlier_rows(struct clickhouse *server, const char *database, bool hourly)
{
	struct buffer listed = {0};
	int rc = list_periods(server, database, hourly, &listed);
	const struct period_size *periods = (const struct period_size *)listed.data;
	size_t count = listed.length / sizeof(*periods);
	uint64_t partition_ns = hourly ? FLEET_ERA_NS : FLEET_MINUTES_PARTITION_NS;
	for (size_t first = 0, end = 0; rc == 0 && first < count; first = end) {
		uint64_t from_ns = periods[first].start_ns;
		for (uint64_t rows = 0;
		     end < count && rows < ROWS_PER_STATEMENT &&
		     periods[end].start_ns / partition_ns == from_ns / partition_ns;)
			rows += periods[end++].rows;
		rc = copy_periods(server, database, hourly, from_ns, periods[end - 1].start_ns + 1);
	}
	buffer_release(&listed);
	return rc;
}

static int read_replica(struct clickhouse *server, struct job_copy_replica *replica)
{
	if (!upgrade_is_replicated(server)) {
		*replica = (struct job_copy_replica){.count = 1};
		return 0;
	}
	struct select select = {0};
	select_value(&select, "shard", SQL_NUMBER, "sipHash64(zookeeper_path)");
	select_value(&select, "name", SQL_NUMBER, "sipHash64(replica_name)");
	select_value(&select, "count", SQL_NUMBER, "toUInt64(total_replicas)");
	sql_add(&select.sql, " FROM system.replicas WHERE database = '%s' AND table = 'rollups'",
		upgrade_local_database(server));
	struct result row;
	int rc = clickhouse_select(server, &select, &row);
	if (result_next(&row))
		*replica = (struct job_copy_replica){result_number(&row, "shard"),
						     result_number(&row, "name"),
						     result_number(&row, "count")};
	return clickhouse_check_rows(server, &row, rc);
}

/* The path names the database, since cluster.sql drops the table and another takes its place. */
static int join_members(struct clickhouse *server, const char *database)
{
	struct buffer sql = {0};
	sql_add(&sql,
		"CREATE TABLE IF NOT EXISTS %s." MEMBERS
		" (none UInt8) ENGINE = ReplicatedMergeTree("
		"'/clickhouse/tables/{shard}/%s/" MEMBERS "', '{replica}') ORDER BY none",
		database, database);
	int rc = clickhouse_execute(server, &sql);
	if (rc < 0 || !upgrade_is_shard(server))
		return rc;
	sql_add(&sql, "CREATE TABLE IF NOT EXISTS kprof." REPLICAS " AS system.replicas"
		      " ENGINE = Distributed(kprof, system, replicas)");
	return clickhouse_execute(server, &sql);
}

int job_copy_fill(struct clickhouse *server, struct job_copy_replica *replica)
{
	int rc = clickhouse_connect(server);
	const char *database = upgrade_local_database(server);
	if (rc == 0 && !has_own(server, COPIED)) {
		rc = make_view(server, database) ?: await_earlier_inserts(server);
		for (int hourly = 0; rc == 0 && hourly <= 1; hourly++)
			rc = copy_earlier_rows(server, database, hourly);
	}
	if (rc == 0 && upgrade_is_replicated(server))
		rc = join_members(server, database);
	return rc == 0 ? read_replica(server, replica) : rc;
}

/* Two URLs may lead to the same server, which counts once. */
static bool has_all_replicas(const struct job_copy_replica *filled, size_t count,
			     struct job_copy_replica own)
{
	uint64_t found = 0;
	for (size_t i = 0; i < count; i++) {
		bool is_new = filled[i].count && filled[i].shard == own.shard;
		for (size_t j = 0; j < i; j++)
			is_new &= filled[j].shard != own.shard ||
				  filled[j].name != filled[i].name || !filled[j].count;
		found += is_new;
	}
	return own.count && found >= own.count;
}

int job_copy_publish(struct clickhouse *server, const struct job_copy_replica *filled, size_t count,
		     size_t index)
{
	int rc = clickhouse_connect(server);
	const char *database = upgrade_local_database(server);
	struct buffer sql = {0};
	if (rc == 0 && !has_own(server, COPIED)) {
		if (!has_all_replicas(filled, count, filled[index]))
			return 0;
		sql_add(&sql, "RENAME TABLE %s." COPYING " TO %s." COPIED, database, database);
		rc = clickhouse_execute(server, &sql);
	}
	if (rc == 0 && upgrade_is_shard(server) && !clickhouse_has(server, "kprof", COPIED)) {
		sql_add(&sql, "CREATE TABLE IF NOT EXISTS kprof." COPIED " AS kprof_shard." COPIED
			      " ENGINE = Distributed(kprof, kprof_shard, " COPIED ")");
		rc = clickhouse_execute(server, &sql);
	}
	return rc ?: 1;
}

/* Their empty rows name no job, so they come to another place in the copy than the full ones. */
int job_copy_erase_cleared(struct clickhouse *server)
{
	if (!has_own(server, JOB_COPY_TABLE))
		return 0;
	const char *database = upgrade_local_database(server);
	struct declared_table table = declared_find_table(JOB_COPY_TABLE);
	struct buffer sql = {0};
	erasure_begin(&sql, database, &table);
	sql_add(&sql, "source IN (SELECT source FROM %s.cleared) AND records > 0", database);
	return erasure_execute(server, &sql);
}
