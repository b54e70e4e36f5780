/*
 * Erases rows by inserting empty ones of the highest version, which take their place. That needs no
 * right to alter a table.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/fleet/schema/declared.h"

/* Writes the statement up to its WHERE. The caller appends the condition on the rows to erase. */
void erasure_begin(struct buffer *sql, const char *database, const struct declared_table *table);
/* Finishes the statement, sends it, and empties `sql`. */
int erasure_execute(struct clickhouse *server, struct buffer *sql);
