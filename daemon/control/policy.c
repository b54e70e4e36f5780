/* The policy command on a node: changes the rules, applies them to running programs, shows them. */
#include <errno.h>

#include "daemon/control/commands.h"

static int apply_to_programs(const struct backends *backends, Kprof__PolicyReport *report)
{
	struct order_results results;
	int rc = ingest_enforce_policy(backends->ingest, &results);
	for (size_t i = 0; i < results.count; i++) {
		if (!results.results[i]->done)
			report->unanswered++;
		else if (results.results[i]->held_by_policy)
			report->paused++;
		else
			report->allowed++;
	}
	report->still_untraced = results.still_untraced;
	order_results_release(&results);
	return rc;
}

int control_answer_policy(struct answer *answer, const struct backends *backends)
{
	const struct peer *peer = &answer->selection.peer;
	if (!backends->policy)
		return failure_set(&answer->failure, -EINVAL,
				   "a policy belongs to a node's daemon, and this one is private");
	Kprof__PolicyReport report = KPROF__POLICY_REPORT__INIT;
	if (policy_request_edits(answer->request->policy)) {
		if (!peer->admin)
			return failure_set(
				&answer->failure, -EPERM,
				"only an administrator may change the policy: root, or a "
				"member of admin_group");
		int rc = policy_keeper_edit(backends->policy, answer->request, peer->uid,
					    &answer->failure);
		if (rc < 0 || (rc = apply_to_programs(backends, &report)) < 0)
			return rc;
	}

	struct failure trouble;
	report.policy = policy_keeper_copy(backends->policy, &trouble);
	report.error = trouble.code ? trouble.message : NULL;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.policy = &report;
	int rc = report.policy ? replies_add(&answer->replies, &reply) : -ENOMEM;
	kprof__policy__free_unpacked(report.policy, NULL);
	return rc;
}
