/* Writes the statement that overwrites a table's rows with empty ones. */
#include "daemon/fleet/schema/erasure.h"

#include <string.h>

static void add_key_columns(struct buffer *sql, const struct declared_table *table)
{
	sql_add(sql, "node");
	for (struct declared_column column = {0}; declared_next_column(table, &column);)
		if (column.identifies_row && strcmp(column.name, "node") != 0 &&
		    strcmp(column.name, "version") != 0)
			sql_add(sql, ", %s", column.name);
}

void erasure_begin(struct buffer *sql, const char *database, const struct declared_table *table)
{
	sql_add(sql, "INSERT INTO %s.%s (", database, table->name);
	add_key_columns(sql, table);
	sql_add(sql, ", version) SELECT ");
	add_key_columns(sql, table);
	sql_add(sql, ", %lu FROM %s.%s WHERE ", UINT64_MAX, database, table->name);
}

int erasure_execute(struct clickhouse *server, struct buffer *sql)
{
	/* Blocks are inserted as they are read, so that none spans too many partitions. */
	sql_add(sql, " SETTINGS min_insert_block_size_rows = 0, min_insert_block_size_bytes = 0");
	return clickhouse_execute(server, sql);
}
