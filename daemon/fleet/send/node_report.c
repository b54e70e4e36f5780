/* Reads the fleet's rules for the node, and writes the node's version, policy and errors. */
#include "daemon/fleet/send/node_report.h"

#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/fleet/schema/policy_table.h"
#include "proto/util/text_buffer.h"

void node_report_follow_policy(struct node_report *report, struct clickhouse *server,
			       struct failure *failure)
{
	if (!clickhouse_has(server, "kprof.policy", NULL))
		return;
	struct failure kept = *failure;
	*failure = (struct failure){0};
	Kprof__Policy *rules;
	if (policy_table_read(server, &rules, failure) == 0)
		failure_from_code(failure, policy_keeper_follow_fleet(report->policy, rules));
	kprof__policy__free_unpacked(rules, NULL);

	int before = report->fetching.code;
	report->fetching = (struct failure){0};
	if (failure->code && failure->code != -ECANCELED)
		failure_set(&report->fetching, failure->code,
			    "cannot read the fleet's policy, so the last one holds: %s",
			    failure->message);
	if (report->fetching.code && report->fetching.code != before)
		log_error("%s", report->fetching.message);
	*failure = kept;
}

void node_report_add(struct node_report *report, struct insert *row, bool failing)
{
	struct failure trouble;
	Kprof__Policy *policy = policy_keeper_copy(report->policy, &trouble);
	struct failure error = failing ? report->sending : (struct failure){0};
	/* The first of these that is set counts. */
	struct failure storing = writer_state(report->writer).failure;
	if (storing.code)
		failure_set(&error, storing.code, "nothing is being stored: %s", storing.message);
	if (!error.code)
		error = trouble.code ? trouble : report->fetching;
	struct buffer summary = {0};
	if (policy)
		policy_summarise(&summary, policy->rules, policy->n_rules);
	insert_text(row, "daemon_version", KPROF_VERSION_TEXT);
	insert_text(row, "policy", text_finish(&summary));
	insert_number(row, "fleet_policy_ns", policy ? policy->fleet_ns : 0);
	insert_text(row, "error", error.message);
	insert_text(row, "last_error", report->sending.message);
	insert_number(row, "last_error_ns", report->sending_ns);
	row->values.failed |= !policy || summary.failed;
	buffer_release(&summary);
	kprof__policy__free_unpacked(policy, NULL);
}
