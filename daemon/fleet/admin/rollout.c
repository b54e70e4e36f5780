/* The commands for a rollout: `policy --fleet` sets the rules, and `fleet nodes` shows who follows.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/fleet/query/answers.h"
#include "daemon/fleet/reading/nodes.h"
#include "daemon/fleet/schema/policy_table.h"
#include "proto/policy/edit.h"
#include "proto/util/array.h"

static const char *const state_names[] = {
	[NODE_CURRENT] = "current",
	[NODE_LATE] = "late",
	[NODE_MISSING] = "missing",
	[NODE_STOPPED] = "stopped",
};

struct listing {
	struct reading reading;
	/* The tables are of this release, and so have the policy and the nodes' reports. */
	bool has_reports;
	/* When the fleet's rules were last changed, or 0. */
	uint64_t policy_ns;
	/* The latest change that a node follows. It is later if the table has lost rules. */
	uint64_t followed_ns;
	int (*visit)(struct listing *listing, Kprof__FleetNode *node);
	uint64_t old_nodes;
};

static int take_report(struct listing *listing, struct result *row, Kprof__FleetNode *node)
{
	const struct {
		const char *column;
		char **text;
	} texts[] = {{"daemon_version", &node->version},
		     {"policy", &node->policy},
		     {"error", &node->error},
		     {"last_error", &node->last_error}};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(texts); i++)
		rc = reading_keep_text(&listing->reading,
				       result_items(row, texts[i].column, SQL_TEXT), texts[i].text);
	node->last_error_ns = result_number(row, "last_error_ns");
	node->has_last_error_ns = node->last_error_ns != 0;
	uint64_t policy_ns = result_number(row, "fleet_policy_ns");
	if (policy_ns <= listing->reading.retention.server_ns + SECOND_NS)
		listing->followed_ns = MAX(listing->followed_ns, policy_ns);
	if (!node->version)
		node->fleet_policy = "ignored";
	else if (policy_ns == listing->policy_ns)
		node->fleet_policy = "current";
	else
		node->fleet_policy = policy_ns < listing->policy_ns ? "behind" : "ahead";
	return rc;
}

static int take_node(void *context, struct result *row)
{
	struct listing *listing = context;
	const struct reading *reading = &listing->reading;
	const struct fleet_node *known = nodes_find(reading, result_number(row, "node"));
	if (!known || nodes_has_left(reading, known))
		return 0;
	Kprof__FleetNode node = KPROF__FLEET_NODE__INIT;
	node.name = known->name;
	node.state = (char *)state_names[known->state];
	node.seen_ns = known->seen_ns;
	node.has_lag_ns = known->complete_ns != 0;
	node.lag_ns = reading->now_ns - MIN(reading->now_ns, known->complete_ns);
	node.interval_ns = result_number(row, "interval_ns");
	int rc = listing->has_reports ? take_report(listing, row, &node) : 0;
	return rc == 0 ? listing->visit(listing, &node) : rc;
}

static int each_node(struct listing *listing)
{
	struct select *select = &listing->reading.select;
	select_column(select, "node", SQL_NUMBER);
	select_column(select, "interval_ns", SQL_NUMBER);
	if (listing->has_reports) {
		select_column(select, "daemon_version", SQL_TEXT);
		select_column(select, "policy", SQL_TEXT);
		select_column(select, "fleet_policy_ns", SQL_NUMBER);
		select_column(select, "error", SQL_TEXT);
		select_column(select, "last_error", SQL_TEXT);
		select_column(select, "last_error_ns", SQL_NUMBER);
	}
	sql_add(&select->sql, " FROM kprof.nodes FINAL ORDER BY name, seen_ns");
	return reading_each_row(&listing->reading, take_node, listing);
}

static int begin_listing(struct listing *listing, struct answer *answer,
			 const struct clickhouse_settings *settings)
{
	int rc = reading_begin(&listing->reading, answer, settings);
	listing->has_reports =
		rc == 0 && clickhouse_has(listing->reading.server, "kprof.policy", NULL) &&
		clickhouse_has(listing->reading.server, "kprof.nodes", "last_error_ns");
	return rc;
}

static int send_node(struct listing *listing, Kprof__FleetNode *node)
{
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_nodes = 1;
	reply.nodes = &node;
	return replies_add(&listing->reading.answer->replies, &reply);
}

static int send_policy(struct answer *answer, Kprof__Policy *policy, uint64_t old_nodes)
{
	Kprof__PolicyReport report = KPROF__POLICY_REPORT__INIT;
	report.policy = policy;
	report.has_old_nodes = true;
	report.old_nodes = old_nodes;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.policy = &report;
	return replies_add(&answer->replies, &reply);
}

static int take_policy_time(void *context, struct result *row)
{
	((struct listing *)context)->policy_ns = result_number(row, "set_ns");
	return 0;
}

int fleet_answer_nodes(struct answer *answer, const struct clickhouse_settings *settings)
{
	struct listing listing = {.visit = send_node};
	int rc = begin_listing(&listing, answer, settings);
	if (listing.has_reports) {
		select_value(&listing.reading.select, "set_ns", SQL_NUMBER, "max(set_ns)");
		sql_add(&listing.reading.select.sql, " FROM kprof.policy");
		rc = reading_each_row(&listing.reading, take_policy_time, &listing);
	}
	return reading_end(&listing.reading, rc == 0 ? each_node(&listing) : rc);
}

static int count_old_node(struct listing *listing, Kprof__FleetNode *node)
{
	listing->old_nodes += !node->version;
	return 0;
}

static void swap_lists(Kprof__Policy *policy)
{
	Kprof__Policy was = *policy;
	policy->rules = was.fleet_rules;
	policy->n_rules = was.n_fleet_rules;
	policy->fleet_rules = was.rules;
	policy->n_fleet_rules = was.n_rules;
}

/* Replaces *policy with the changed one. */
static int change_rules(struct reading *reading, uint64_t followed_ns, Kprof__Policy **policy)
{
	struct answer *answer = reading->answer;
	/* Nodes take only a later change, whatever this machine's clock says. */
	uint64_t latest_ns = MAX((*policy)->fleet_ns, followed_ns);
	uint64_t change_ns = MAX(reading->retention.server_ns - SECOND_NS, latest_ns + 1);
	Kprof__Policy view = **policy;
	Kprof__Policy *changed;
	swap_lists(&view);
	int rc = policy_edit(&view, answer->request, answer->selection.peer.uid, change_ns,
			     &changed, &answer->failure);
	if (rc < 0)
		return rc;
	swap_lists(changed);
	rc = policy_table_write(reading->server, *policy, changed, change_ns);
	kprof__policy__free_unpacked(*policy, NULL);
	*policy = changed;
	if (rc == 0)
		log_info("uid %u changed the fleet's policy", answer->selection.peer.uid);
	return rc;
}

int fleet_answer_policy(struct answer *answer, const struct clickhouse_settings *settings)
{
	bool edits = policy_request_edits(answer->request->policy);
	if (edits && !answer->selection.peer.admin)
		return failure_set(&answer->failure, -EPERM,
				   "only an administrator may change the fleet's policy");
	struct listing listing = {.visit = count_old_node};
	struct reading *reading = &listing.reading;
	Kprof__Policy *policy = NULL;
	int rc = begin_listing(&listing, answer, settings);
	if (rc == 0 && !listing.has_reports)
		rc = failure_set(&answer->failure, -ENOENT,
				 "the fleet's tables have no place for a policy yet: "
				 "run 'kprofctl fleet init'");
	if (rc == 0)
		rc = each_node(&listing);
	if (rc == 0)
		rc = policy_table_read(reading->server, &policy, &answer->failure);
	if (rc == 0 && edits)
		rc = change_rules(reading, listing.followed_ns, &policy);
	if (rc == 0)
		rc = send_policy(answer, policy, listing.old_nodes);
	kprof__policy__free_unpacked(policy, NULL);
	return reading_end(reading, rc);
}
