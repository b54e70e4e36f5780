/* Completes a refusal with the nodes that the asker should turn to for single records. */
#include <errno.h>

#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/reading/job_rows.h"
#include "daemon/fleet/reading/nodes.h"
#include "daemon/fleet/reading/where.h"

#define MAX_NAMES 32
/* This leaves room in a failure's message for the rest. */
#define MAX_NAMES_BYTES 1200

static int mark_node(void *context, struct result *row)
{
	struct fleet_node *node = nodes_find(context, result_number(row, "node"));
	if (node)
		node->has_selected = true;
	return 0;
}

static int mark_nodes(struct reading *reading)
{
	const struct selection *selection = &reading->answer->selection;
	struct buffer *sql = &reading->select.sql;
	select_column(&reading->select, "node", SQL_NUMBER);
	job_rows_add_sources(reading);
	sql_add(sql, " AND notEmpty(status)");
	where_add_gpus_of_sources(sql, selection);
	/* ClickHouse 18.16 can fail on DISTINCT with FINAL over shards. */
	sql_add(sql, " GROUP BY node");
	return reading_each_row(reading, mark_node, reading);
}

/* The nodes are sorted by name, and several stores may have had the same one. */
static void write_names(const struct reading *reading, struct buffer *text)
{
	size_t listed = 0, more = 0;
	const char *previous = NULL;
	for (const struct fleet_node *node = reading->nodes; node; node = node->hh.next) {
		if (!node->has_selected || node->name == previous)
			continue;
		previous = node->name;
		if (listed == MAX_NAMES || text->length > MAX_NAMES_BYTES)
			more++;
		else
			sql_add(text, "%s%s", listed++ ? ", " : "", node->name);
	}
	if (more)
		sql_add(text, " and %zu more nodes, which a narrower --job or --host will name",
			more);
}

int fleet_refer_to_nodes(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct failure refusal = answer->failure;
	answer->failure = (struct failure){0};
	struct reading reading;
	struct buffer names = {0};
	int rc = reading_begin(&reading, answer, settings);
	if (rc == 0)
		rc = mark_nodes(&reading);
	if (rc == 0)
		write_names(&reading, &names);
	failure_from_code(&answer->failure, reading_end(&reading, names.failed ? -ENOMEM : rc));

	struct failure lookup = answer->failure;
	answer->failure = (struct failure){0};
	if (lookup.code)
		failure_set(&answer->failure, -EREMOTE, "%s. The nodes cannot be named, since %s",
			    refusal.message, lookup.message);
	else if (names.length == 0)
		failure_set(&answer->failure, -EREMOTE,
			    "%s. No node has reported a process that the filters select",
			    refusal.message);
	else
		failure_set(&answer->failure, -EREMOTE,
			    "%s. Until they expire there, the records are on %s", refusal.message,
			    (const char *)names.data);
	buffer_release(&names);
	return -EREMOTE;
}
