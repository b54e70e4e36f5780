/* Creates and checks the fleet's tables, and reads and writes their settings. */
#include "daemon/fleet/schema/fleet_tables.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/schema/upgrade.h"
#include "proto/util/array.h"

#define DEFAULT_RETENTION \
	((struct fleet_retention){.minutes_ns = 14 * DAY_NS, .hours_ns = 400 * DAY_NS})

/* Returns -ENODATA, and sets no failure, if `fleet init` has not written the row yet. */
static int read_settings(struct clickhouse *server, struct fleet_retention *retention,
			 struct failure *failure)
{
	int rc = clickhouse_connect(server);
	if (rc < 0)
		return rc;
	struct select select = {.may_share = true};
	select_column(&select, "schema_version", SQL_NUMBER);
	select_column(&select, "keep_minutes_ns", SQL_NUMBER);
	select_column(&select, "keep_hours_ns", SQL_NUMBER);
	select_column(&select, "set_ns", SQL_NUMBER);
	select_value(&select, "server_seconds", SQL_NUMBER, "toUInt64(now())");
	sql_add(&select.sql, " FROM kprof.settings ORDER BY set_ns DESC LIMIT 1");
	struct result row;
	rc = clickhouse_select(server, &select, &row);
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
	/* Only what came after release 0.1.0 may be missing. */
	static const char *const required[] = {"rollups", "busy",    "periods", "names",
					       "sources", "cleared", "nodes",   "holes"};
	int rc = read_settings(server, retention, failure);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(required); i++)
		if (!clickhouse_has(server, "kprof", required[i]))
			rc = failure_set(
				failure, -ENOENT,
				"ClickHouse at %s lacks the table kprof.%s: run 'kprofctl fleet init'",
				clickhouse_url(server), required[i]);
	if (rc == -ENODATA)
		failure_set(failure, rc, "the fleet is not set up: run 'kprofctl fleet init'");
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
		rc = upgrade_tables(server);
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
