/* Finds the partitions that are older than the retention, and drops them from every table. */
#include "daemon/fleet/schema/expiry.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/fleet/schema/declared.h"
#include "daemon/fleet/schema/job_copy.h"
#include "daemon/fleet/schema/upgrade.h"

/* Bounds one call. Daemons expire every hour, so the rest soon follows. */
#define MAX_PARTITIONS 512

struct expiry {
	struct clickhouse *server;
	/* Where this server keeps its own rows. */
	const char *database;
	uint64_t *dropped;
	struct failure *failure;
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

struct partition {
	enum partitioning partitioning;
	bool hourly;
	uint64_t number;
};

static uint64_t partition_length_ns(bool hourly)
{
	return hourly ? FLEET_ERA_NS : FLEET_MINUTES_PARTITION_NS;
}

/* The server does this in the background, and goes on with it after a restart. */
static int delete_rows(const struct expiry *expiry, const char *table, struct partition partition)
{
	struct buffer sql = {0};
	sql_add(&sql, "ALTER TABLE %s.%s DELETE WHERE ", expiry->database, table);
	uint64_t length_ns = partition_length_ns(partition.hourly);
	if (partition.partitioning == PARTITIONED_BY_ERA)
		sql_add(&sql, "era = %lu", partition.number);
	else
		sql_add(&sql, "hourly = %d AND start_ns >= %lu AND start_ns < %lu",
			partition.hourly, partition.number * length_ns,
			(partition.number + 1) * length_ns);
	return clickhouse_execute(expiry->server, &sql);
}

/*
 * By default ClickHouse refuses to drop more than 50 GB. A current server lets the statement lift
 * that limit. On an older one the rows are deleted, which has none.
 */
static int drop_from(const struct expiry *expiry, const char *table, struct partition partition)
{
	struct buffer sql = {0};
	sql_add(&sql, "ALTER TABLE %s.%s DROP PARTITION ", expiry->database, table);
	if (partition.partitioning == PARTITIONED_BY_ERA)
		sql_add(&sql, "%lu", partition.number);
	else
		sql_add(&sql, "(%d, %lu)", partition.hourly, partition.number);
	if (clickhouse_has(expiry->server, "setting", "max_partition_size_to_drop"))
		sql_add(&sql, " SETTINGS max_partition_size_to_drop = 0");
	int rc = clickhouse_execute(expiry->server, &sql);
	if (rc != -EFBIG)
		return rc;
	*expiry->failure = (struct failure){0};
	return delete_rows(expiry, table, partition);
}

/* Old partitions are found in the table `last`, so that an interrupted drop resumes. */
static int drop_from_all(const struct expiry *expiry, const char *last, struct partition partition)
{
	int rc = 0;
	struct declared_table table = declared_tables(false);
	while (rc == 0 && declared_next_table(&table))
		/* The era of a name is that of its hours, and not of a source. */
		if (table.partitioning == partition.partitioning && strcmp(table.name, last) != 0 &&
		    strcmp(table.name, "names") != 0 &&
		    clickhouse_has(expiry->server, expiry->database, table.name))
			rc = drop_from(expiry, table.name, partition);
	return rc == 0 ? drop_from(expiry, last, partition) : rc;
}

/* The hole is noted first, so that no answer rests on a partition that is half gone. */
static int drop_periods(const struct expiry *expiry, bool hourly, uint64_t length_ns,
			uint64_t partition)
{
	struct buffer sql = {0};
	sql_add(&sql,
		"INSERT INTO %s.holes (node, cause, id, uid, from_ns, until_ns, records)"
		" VALUES (0, '%s', %lu, 0, %lu, %lu, 0)",
		expiry->database, hourly ? "hours" : "minutes", partition, partition * length_ns,
		(partition + 1) * length_ns);
	int rc = clickhouse_execute(expiry->server, &sql);
	if (rc == 0 && hourly)
		rc = drop_from(expiry, "names",
			       (struct partition){PARTITIONED_BY_ERA, .number = partition});
	if (rc == 0)
		rc = drop_from_all(expiry, "periods",
				   (struct partition){PARTITIONED_BY_PERIOD, hourly, partition});
	*expiry->dropped += rc == 0;
	return rc;
}

/* Release 0.1.0 notes a hole and drops the partition, but not from a table that it does not know.
 */
static int expire_copies(struct expiry *expiry, bool hourly, uint64_t before_ns)
{
	if (!clickhouse_has(expiry->server, expiry->database, JOB_COPY_TABLE))
		return 0;
	uint64_t length_ns = partition_length_ns(hourly);
	struct select select = {0};
	select_value(&select, "old", SQL_NUMBER, "toUInt64(intDiv(start_ns, %lu)) AS old",
		     length_ns);
	sql_add(&select.sql,
		" FROM %s." JOB_COPY_TABLE " WHERE hourly = %d AND start_ns < %lu"
		" AND old IN (SELECT id FROM %s.holes WHERE cause = '%s') GROUP BY old",
		expiry->database, hourly, before_ns - before_ns % length_ns, expiry->database,
		hourly ? "hours" : "minutes");
	int rc = list_partitions(expiry, &select);
	for (size_t i = 0; rc == 0 && i < expiry->count; i++)
		rc = drop_from(
			expiry, JOB_COPY_TABLE,
			(struct partition){PARTITIONED_BY_PERIOD, hourly, expiry->partitions[i]});
	return rc;
}

/* As on a node, age counts from arrival, so an old trace that was just imported stays. */
static int expire_periods(struct expiry *expiry, bool hourly, uint64_t before_ns)
{
	uint64_t length_ns = partition_length_ns(hourly);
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
	return rc == 0 ? expire_copies(expiry, hourly, before_ns) : rc;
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
		rc = drop_from_all(
			expiry, "sources",
			(struct partition){PARTITIONED_BY_ERA, .number = expiry->partitions[i]});
	return rc;
}

static uint64_t cutoff_ns(uint64_t now_ns, uint64_t keep_ns)
{
	return keep_ns < now_ns ? now_ns - keep_ns : 0;
}

int expiry_drop_old(struct clickhouse *server, const struct fleet_retention *retention,
		    uint64_t now_ns, uint64_t *dropped, struct failure *failure)
{
	struct expiry expiry = {.server = server,
				.database = upgrade_local_database(server),
				.dropped = dropped,
				.failure = failure};
	now_ns = MIN(now_ns, retention->server_ns);
	uint64_t hours_before_ns = cutoff_ns(now_ns, retention->hours_ns);
	uint64_t minutes_before_ns = cutoff_ns(now_ns, retention->minutes_ns);
	int rc = expire_periods(&expiry, false, MAX(minutes_before_ns, hours_before_ns));
	if (rc == 0)
		rc = expire_periods(&expiry, true, hours_before_ns);
	return rc == 0 ? expire_sources(&expiry, hours_before_ns) : rc;
}
