/* Finds the nodes that are late, silent or have lost data, and notes them in the coverage. */
#include "daemon/fleet/reading/nodes.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/fleet/reading/where.h"

/* A node is overdue after this many of its intervals, and a margin for its clock. */
#define OVERDUE_INTERVALS 3
#define CLOCK_MARGIN_NS (2 * SECOND_NS)
/* One that has been silent for so long is taken to have left the fleet then. */
#define RETIRED_NS (7 * DAY_NS)
#define NAMES_IN_A_WARNING 8

static enum node_state state_of(const struct fleet_node *node, uint64_t interval_ns, bool stopped,
				uint64_t now_ns)
{
	uint64_t due_ns = now_ns - CLOCK_MARGIN_NS - OVERDUE_INTERVALS * MIN(interval_ns, DAY_NS);
	if (node->seen_ns < due_ns)
		return stopped ? NODE_STOPPED : NODE_MISSING;
	return node->complete_ns < due_ns ? NODE_LATE : NODE_CURRENT;
}

static int take_node(void *context, struct result *row)
{
	struct reading *reading = context;
	struct fleet_node *node = calloc(1, sizeof(*node));
	if (!node)
		return -ENOMEM;
	node->key = result_number(row, "node");
	HASH_ADD(hh, reading->nodes, key, sizeof(node->key), node);
	if (!HASH_ADDED(node)) {
		free(node);
		return -ENOMEM;
	}
	node->seen_ns = result_number(row, "seen_ns");
	node->complete_ns = result_number(row, "complete_ns");
	uint64_t interval_ns = result_number(row, "interval_ns");
	node->state = state_of(node, interval_ns, result_byte(row, "stopped"),
			       reading->now_ns - row->age_ns);
	int rc = reading_keep_text(reading, result_items(row, "name", SQL_TEXT), &node->name);
	node->name = node->name ? node->name : "(no name)";
	return rc;
}

struct fleet_node *nodes_find(const struct reading *reading, uint64_t key)
{
	struct fleet_node *node;
	HASH_FIND(hh, reading->nodes, &key, sizeof(key), node);
	return node;
}

static int take_hole(void *context, struct result *row)
{
	struct reading *reading = context;
	struct fleet_node *node = nodes_find(reading, result_number(row, "node"));
	uint64_t records = result_number(row, "records");
	struct window window = result_window(row, "window");
	if (node)
		node->has_hole = true;
	reading_note(reading, FLEET_CAVEAT_UNSENT, records, window);
	return 0;
}

static int read_holes(struct reading *reading)
{
	const struct selection *selection = &reading->answer->selection;
	select_column(&reading->select, "node", SQL_NUMBER);
	select_value(&reading->select, "records", SQL_NUMBER, "sum(records)");
	select_value(&reading->select, "window", SQL_PAIR, "min(from_ns), max(until_ns)");
	sql_add(&reading->select.sql,
		" FROM kprof.holes FINAL"
		" WHERE cause = 'unsent' AND until_ns > %lu AND from_ns < %lu",
		selection->window.from_ns, selection->window.until_ns);
	where_add_user(&reading->select.sql, selection);
	sql_add(&reading->select.sql, " GROUP BY node");
	return reading_each_row(reading, take_hole, reading);
}

/* Nodes are in order of their names, and then of their last reports. */
static bool was_replaced(const struct fleet_node *node)
{
	const struct fleet_node *next = node->hh.next;
	return next && next->name == node->name;
}

bool nodes_has_left(const struct reading *reading, const struct fleet_node *node)
{
	bool is_silent = node->state == NODE_MISSING || node->state == NODE_STOPPED;
	return is_silent && (was_replaced(node) || node->seen_ns + RETIRED_NS < reading->now_ns);
}

/* What the fleet may lack of the node, beyond the usual delay. */
static struct window missing_window(const struct reading *reading, const struct fleet_node *node)
{
	if (node->state == NODE_CURRENT || (node->state == NODE_STOPPED && was_replaced(node)))
		return WINDOW_NONE;
	uint64_t until_ns = node->seen_ns + RETIRED_NS;
	return (struct window){node->complete_ns,
			       until_ns < reading->now_ns ? until_ns : INT64_MAX};
}

/* The names of some nodes. All zeros is an empty one. */
struct node_list {
	size_t count;
	struct buffer names;
	struct buffer text;
};

static void node_list_add(struct node_list *nodes, const struct fleet_node *node)
{
	buffer_append(&nodes->names, &node->name, sizeof(node->name));
	if (nodes->count++ < NAMES_IN_A_WARNING)
		sql_add(&nodes->text, "%s%s", nodes->count > 1 ? ", " : "", node->name);
}

/* Gives the names to the caveat, and to the list if there is one. Releases the node_list. */
static int node_list_finish(struct node_list *nodes, struct reading *reading,
			    enum fleet_caveat caveat, size_t *count, char ***list)
{
	if (nodes->count > NAMES_IN_A_WARNING)
		sql_add(&nodes->text, " and %zu more", nodes->count - NAMES_IN_A_WARNING);
	/* A hole may be that of a node which joined after the nodes were read. */
	if (nodes->count == 0)
		sql_add(&nodes->text, "new nodes");
	struct catalog *catalog = &reading->answer->catalog;
	int rc = nodes->names.failed || nodes->text.failed
			 ? -ENOMEM
			 : catalog_intern(catalog, nodes->text.data, nodes->text.length,
					  (const void **)&reading->caveats[caveat].names);
	if (rc == 0 && list) {
		*count = nodes->count;
		rc = catalog_intern(catalog, nodes->names.data, nodes->names.length,
				    (const void **)list);
	}
	buffer_release(&nodes->names);
	buffer_release(&nodes->text);
	return rc;
}

static int note_nodes(struct reading *reading)
{
	struct answer *answer = reading->answer;
	Kprof__FleetCoverage *fleet = &(Kprof__FleetCoverage)KPROF__FLEET_COVERAGE__INIT;
	fleet->unsent_records = reading->caveats[FLEET_CAVEAT_UNSENT].count;
	struct node_list late = {0}, missing = {0}, holed = {0};
	for (const struct fleet_node *node = reading->nodes; node; node = node->hh.next) {
		struct window lack = missing_window(reading, node);
		bool behind = !window_is_empty(window_overlap(lack, answer->selection.window));
		bool is_late = node->state == NODE_LATE;
		fleet->nodes += !was_replaced(node) &&
				(behind || node->seen_ns + RETIRED_NS >= reading->now_ns);
		reading_note(reading,
			     is_late ? FLEET_CAVEAT_NODES_LATE : FLEET_CAVEAT_NODES_MISSING, behind,
			     lack);
		if (behind)
			node_list_add(is_late ? &late : &missing, node);
		if (node->has_hole)
			node_list_add(&holed, node);
		if (node->state == NODE_CURRENT &&
		    (!fleet->has_complete_ns || node->complete_ns < fleet->complete_ns)) {
			fleet->has_complete_ns = true;
			fleet->complete_ns = node->complete_ns;
		}
	}
	int rc = node_list_finish(&late, reading, FLEET_CAVEAT_NODES_LATE, &fleet->n_late_nodes,
				  &fleet->late_nodes);
	rc = node_list_finish(&missing, reading, FLEET_CAVEAT_NODES_MISSING,
			      &fleet->n_missing_nodes, &fleet->missing_nodes)
		     ?: rc;
	rc = node_list_finish(&holed, reading, FLEET_CAVEAT_UNSENT, NULL, NULL) ?: rc;
	if (rc < 0)
		return rc;
	/* The coverage is sent when the reading has ended, so the catalog keeps the message. */
	return catalog_intern(&answer->catalog, fleet, sizeof(*fleet),
			      (const void **)&answer->coverage.message.fleet);
}

int nodes_read(struct reading *reading)
{
	select_column(&reading->select, "node", SQL_NUMBER);
	select_column(&reading->select, "seen_ns", SQL_NUMBER);
	select_column(&reading->select, "complete_ns", SQL_NUMBER);
	select_column(&reading->select, "interval_ns", SQL_NUMBER);
	select_column(&reading->select, "stopped", SQL_BYTE);
	select_column(&reading->select, "name", SQL_TEXT);
	sql_add(&reading->select.sql, " FROM kprof.nodes FINAL ORDER BY name, seen_ns");
	int rc = reading_each_shared_row(reading, take_node, reading);
	if (rc == 0)
		rc = read_holes(reading);
	return rc == 0 ? note_nodes(reading) : rc;
}

void nodes_release(struct reading *reading)
{
	HASH_RELEASE(reading->nodes, free);
}
