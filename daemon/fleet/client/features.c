/* Reads a server's tables, columns and settings from its system tables, in one statement. */
#include "daemon/fleet/client/features.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define OURS "database IN ('kprof', 'kprof_shard')"
#define MAX_NAME_BYTES 256

void features_select(struct select *select)
{
	select_value(select, "feature", SQL_TEXT, "concat(database, '.', name) AS feature");
	sql_add(&select->sql,
		" FROM system.tables WHERE " OURS
		" UNION ALL SELECT concat('replicated.', database, '.', name) AS feature"
		" FROM system.tables WHERE " OURS " AND (engine LIKE 'Replicated%%')"
		" UNION ALL SELECT concat(database, '.', table, '.', name) AS feature"
		" FROM system.columns WHERE " OURS
		" UNION ALL SELECT concat('setting.', name) AS feature FROM system.settings"
		" WHERE name IN ('async_insert', 'max_partition_size_to_drop')");
}

int features_take(struct features *features, struct result *rows)
{
	buffer_clear(&features->names);
	buffer_append(&features->names, "\n", 1);
	while (result_next(rows)) {
		struct cursor name = result_items(rows, "feature", SQL_TEXT);
		buffer_append(&features->names, name.data, name.remaining);
		buffer_append(&features->names, "\n", 1);
	}
	return features->names.failed ? -ENOMEM : 0;
}

bool features_have(const struct features *features, const char *name, const char *part)
{
	char line[MAX_NAME_BYTES];
	snprintf(line, sizeof(line), "\n%s%s%s\n", name, part ? "." : "", part ? part : "");
	return features->names.length &&
	       memmem(features->names.data, features->names.length, line, strlen(line));
}

void features_release(struct features *features)
{
	buffer_release(&features->names);
}
