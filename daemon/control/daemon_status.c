/* The status command's part on the daemon itself: its version, its disk, its policy and its link to
 * the fleet. */
#include <errno.h>

#include "daemon/control/commands.h"
#include "daemon/query/commands.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"

/* The texts that the message borrows. */
struct policy_words {
	struct buffer node;
	struct buffer fleet;
	struct failure trouble;
};

static int describe_policy(struct policy_keeper *keeper, struct policy_words *words,
			   Kprof__DaemonStatus *message)
{
	Kprof__Policy *policy = policy_keeper_copy(keeper, &words->trouble);
	if (!policy)
		return -ENOMEM;
	policy_summarise(&words->node, policy->rules, policy->n_rules);
	policy_summarise(&words->fleet, policy->fleet_rules, policy->n_fleet_rules);
	message->policy = (char *)text_finish(&words->node);
	message->fleet_policy = policy->n_fleet_rules ? (char *)text_finish(&words->fleet) : NULL;
	message->policy_error = words->trouble.code ? words->trouble.message : NULL;
	kprof__policy__free_unpacked(policy, NULL);
	return 0;
}

int control_answer_status(struct answer *answer, const struct backends *backends)
{
	Kprof__DaemonStatus message = KPROF__DAEMON_STATUS__INIT;
	message.version = KPROF_VERSION_TEXT;
	message.database = text_from_bytes(backends->file->path, strlen(backends->file->path));
	if (!message.database)
		return -ENOMEM;
	message.has_disk_bytes = true;
	message.disk_bytes = file_disk_bytes(backends->file);
	message.has_set_aside_bytes = backends->writer != NULL;
	message.set_aside_bytes = backends->file->gate->set_aside_bytes;

	struct writer_state writer =
		backends->writer ? writer_state(backends->writer) : (struct writer_state){0};
	message.has_max_disk_bytes = writer.max_disk_bytes > 0;
	message.max_disk_bytes = writer.max_disk_bytes;
	message.write_error = writer.failure.code ? writer.failure.message : NULL;
	message.has_write_wait_ns = writer.wait_ns > 0;
	message.write_wait_ns = writer.wait_ns;

	struct fleet_state fleet = fleet_state(backends->fleet);
	message.has_fleet_lag_ns = message.has_fleet_expired_records = backends->fleet != NULL;
	message.fleet_lag_ns = fleet.lag_ns;
	message.fleet_expired_records = fleet.expired_records;
	message.fleet_error = fleet.failure.code ? fleet.failure.message : NULL;

	struct policy_words policy = {0};
	int rc = backends->policy ? describe_policy(backends->policy, &policy, &message) : 0;
	if (rc == 0)
		rc = answer_status(answer, &message);
	buffer_release(&policy.node);
	buffer_release(&policy.fleet);
	free(message.database);
	return rc;
}
