/* A note's `id` is its time. Its `records`, which is the row's version, is 1 once it is closed. */
#include "daemon/fleet/send/omissions.h"

#define CAUSE "'columns'"

int omissions_open(struct clickhouse *server, uint64_t node, uint64_t since_ns)
{
	struct buffer sql = {0};
	sql_add(&sql, "INSERT INTO kprof.holes (node, cause, id) VALUES (%lu, " CAUSE ", %lu)",
		node, since_ns);
	return clickhouse_execute(server, &sql);
}

int omissions_find(struct clickhouse *server, uint64_t node, uint64_t *since_ns)
{
	struct select select = {0};
	select_column(&select, "id", SQL_NUMBER);
	sql_add(&select.sql,
		" FROM kprof.holes FINAL WHERE cause = " CAUSE
		" AND node = %lu AND records = 0 ORDER BY id LIMIT 1",
		node);
	struct result row;
	int rc = clickhouse_select(server, &select, &row);
	if (!result_next(&row))
		return clickhouse_check_rows(server, &row, rc);
	*since_ns = result_number(&row, "id");
	return 1;
}

int omissions_close(struct clickhouse *server, uint64_t node)
{
	struct buffer sql = {0};
	sql_add(&sql,
		"INSERT INTO kprof.holes (node, cause, id, records) SELECT node, cause, id, 1"
		" FROM kprof.holes WHERE cause = " CAUSE " AND node = %lu",
		node);
	return clickhouse_execute(server, &sql);
}
