/* Creates and checks the fleet's tables, and drops their old partitions. */
#include "daemon/fleet/schema/fleet_tables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"

#define DEFAULT_RETENTION \
	((struct fleet_retention){.minutes_ns = 14 * DAY_NS, .hours_ns = 400 * DAY_NS})
/* Bounds one call. Daemons expire every hour, so the rest soon follows. */
#define MAX_PARTITIONS 512

/* The build makes this of tables.sql, less its comments. */
static const char statements[] = {
#include "tables.inc"
	0};

/* Returns -ENODATA, and sets no failure, if `fleet init` has not written the row yet. */
static int read_settings(struct clickhouse *server, struct fleet_retention *retention,
			 struct failure *failure)
{
	struct select select = {0};
	select_column(&select, "schema_version", SQL_NUMBER);
	select_column(&select, "keep_minutes_ns", SQL_NUMBER);
	select_column(&select, "keep_hours_ns", SQL_NUMBER);
	select_column(&select, "set_ns", SQL_NUMBER);
	select_value(&select, "server_seconds", SQL_NUMBER, "toUInt64(now())");
	sql_add(&select.sql, " FROM kprof.settings ORDER BY set_ns DESC LIMIT 1");
	struct result row;
	int rc = clickhouse_select(server, &select, &row);
	if (!result_next(&row))
		return clickhouse_check_rows(server, &row, rc) ?: -ENODATA;
	uint64_t version = result_number(&row, "schema_version");
	retention->minutes_ns = result_number(&row, "keep_minutes_ns");
	retention->hours_ns = result_number(&row, "keep_hours_ns");
	retention->set_ns = result_number(&row, "set_ns");
	retention->server_ns = (result_number(&row, "server_seconds") + 1) * SECOND_NS;
	rc = clickhouse_check_rows(server, &row, row.rest.remaining ? -EBADMSG : 0);
	if (rc < 0 || version == FLEET_SCHEMA_VERSION)
		return rc;
	return failure_set(failure, -EPROTO,
			   "the fleet's tables have version %lu, and this daemon knows version %d: "
			   "upgrade the older one",
			   version, FLEET_SCHEMA_VERSION);
}

int fleet_tables_check(struct clickhouse *server, struct fleet_retention *retention,
		       struct failure *failure)
{
	int rc = read_settings(server, retention, failure);
	if (rc == -ENODATA)
		failure_set(failure, rc, "the fleet is not set up: run 'kprofctl fleet init'");
	return rc;
}

static int create_tables(struct clickhouse *server)
{
	struct buffer sql = {0};
	int rc = 0;
	for (const char *rest = statements, *end; rc == 0 && (end = strchr(rest, ';'));
	     rest = end + 1) {
		buffer_append(&sql, rest, (size_t)(end - rest));
		rc = clickhouse_execute(server, &sql);
	}
	return rc;
}

int fleet_tables_create(struct clickhouse *server, struct fleet_retention *retention,
			struct failure *failure)
{
	struct fleet_retention before = DEFAULT_RETENTION;
	int rc = read_settings(server, &before, failure);
	bool was_set = rc == 0;
	if (rc == 0 || rc == -ENOENT || rc == -ENODATA) {
		*failure = (struct failure){0};
		rc = create_tables(server);
	}
	if (rc < 0)
		return rc;
	bool chosen = retention->minutes_ns || retention->hours_ns;
	retention->minutes_ns = retention->minutes_ns ?: before.minutes_ns;
	retention->hours_ns = retention->hours_ns ?: before.hours_ns;
	if (was_set && !chosen)
		return 0;
	/* The latest row of all shards holds, and one shard's defaults must not undo a choice. */
	uint64_t set_ns = chosen ? MAX(clock_wall_ns(), before.set_ns + 1) : 0;
	struct buffer sql = {0};
	sql_add(&sql,
		"INSERT INTO kprof.settings (node, set_ns, schema_version, keep_minutes_ns,"
		" keep_hours_ns) VALUES (0, %lu, %d, %lu, %lu)",
		set_ns, FLEET_SCHEMA_VERSION, retention->minutes_ns, retention->hours_ns);
	return clickhouse_execute(server, &sql);
}

struct expiry {
	struct clickhouse *server;
	/* Where this server keeps its own rows. */
	const char *database;
	uint64_t *dropped;
	size_t count;
	uint64_t partitions[MAX_PARTITIONS];
};

/* Finishes and sends a statement that has the column `old`, and keeps its values. */
static int list_partitions(struct expiry *expiry, struct select *select)
{
	struct result rows;
	sql_add(&select->sql, " ORDER BY old LIMIT %d", MAX_PARTITIONS);
	int rc = clickhouse_select(expiry->server, select, &rows);
	for (expiry->count = 0; expiry->count < MAX_PARTITIONS && result_next(&rows);)
		expiry->partitions[expiry->count++] = result_number(&rows, "old");
	return clickhouse_check_rows(expiry->server, &rows, rc);
}

static int drop_era(const struct expiry *expiry, const char *table, uint64_t era)
{
	struct buffer sql = {0};
	sql_add(&sql, "ALTER TABLE %s.%s DROP PARTITION %lu", expiry->database, table, era);
	return clickhouse_execute(expiry->server, &sql);
}

/* The hole is noted first and the periods go last, so an interrupted drop is safe and resumes. */
static int drop_periods(const struct expiry *expiry, bool hourly, uint64_t length_ns,
			uint64_t partition)
{
	static const char *const tables[] = {"rollups", "busy", "periods"};
	struct buffer sql = {0};
	sql_add(&sql,
		"INSERT INTO %s.holes (node, cause, id, uid, from_ns, until_ns, records)"
		" VALUES (0, '%s', %lu, 0, %lu, %lu, 0)",
		expiry->database, hourly ? "hours" : "minutes", partition, partition * length_ns,
		(partition + 1) * length_ns);
	int rc = clickhouse_execute(expiry->server, &sql);
	if (rc == 0 && hourly)
		rc = drop_era(expiry, "names", partition);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(tables); i++) {
		sql_add(&sql, "ALTER TABLE %s.%s DROP PARTITION (%d, %lu)", expiry->database,
			tables[i], hourly, partition);
		rc = clickhouse_execute(expiry->server, &sql);
	}
	*expiry->dropped += rc == 0;
	return rc;
}

/* As on a node, age counts from arrival, so an old trace that was just imported stays. */
static int expire_periods(struct expiry *expiry, bool hourly, uint64_t before_ns)
{
	uint64_t length_ns = hourly ? FLEET_ERA_NS : FLEET_MINUTES_PARTITION_NS;
	struct select select = {0};
	select_value(&select, "old", SQL_NUMBER, "toUInt64(intDiv(start_ns, %lu)) AS old",
		     length_ns);
	sql_add(&select.sql,
		" FROM %s.periods"
		" WHERE hourly = %d AND start_ns < %lu GROUP BY old HAVING max(arrival_ns) < %lu",
		expiry->database, hourly, before_ns - before_ns % length_ns, before_ns);
	int rc = list_partitions(expiry, &select);
	for (size_t i = 0; rc == 0 && i < expiry->count; i++)
		rc = drop_periods(expiry, hourly, length_ns, expiry->partitions[i]);
	return rc;
}

static int expire_sources(struct expiry *expiry, uint64_t before_ns)
{
	struct select select = {0};
	select_value(&select, "old", SQL_NUMBER, "era AS old");
	sql_add(&select.sql,
		" FROM %s.sources WHERE era < %lu GROUP BY old"
		" HAVING max(sent_ns) < %lu"
		" AND countIf(source IN (SELECT source FROM %s.periods WHERE hourly = 1)) = 0",
		expiry->database, before_ns / FLEET_ERA_NS, before_ns, expiry->database);
	int rc = list_partitions(expiry, &select);
	for (size_t i = 0; rc == 0 && i < expiry->count; i++)
		rc = drop_era(expiry, "sources", expiry->partitions[i]);
	return rc;
}

static uint64_t cutoff_ns(uint64_t now_ns, uint64_t keep_ns)
{
	return keep_ns < now_ns ? now_ns - keep_ns : 0;
}

int fleet_tables_expire(struct clickhouse *server, const struct fleet_retention *retention,
			uint64_t now_ns, uint64_t *dropped)
{
	struct select exists = {.columns = {1, {"result"}, {SQL_BYTE}}};
	sql_add(&exists.sql, "EXISTS TABLE kprof_shard.periods");
	struct result row;
	int rc = clickhouse_select(server, &exists, &row);
	bool is_shard = result_next(&row) && result_byte(&row, "result");
	struct expiry expiry = {.server = server,
				.database = is_shard ? "kprof_shard" : "kprof",
				.dropped = dropped};
	now_ns = MIN(now_ns, retention->server_ns);
	uint64_t hours_before_ns = cutoff_ns(now_ns, retention->hours_ns);
	uint64_t minutes_before_ns = cutoff_ns(now_ns, retention->minutes_ns);
	*dropped = 0;
	if (rc == 0)
		rc = expire_periods(&expiry, false, MAX(minutes_before_ns, hours_before_ns));
	if (rc == 0)
		rc = expire_periods(&expiry, true, hours_before_ns);
	return rc == 0 ? expire_sources(&expiry, hours_before_ns) : rc;
}
