/*
 * The gaps that a sender makes where it could not keep every detail, and those of a policy. A
 * daemon of any release stores a gap's reason and passes it on, but nothing else that could tell
 * these gaps from others. So the reasons are constants of the protocol: stores and fleets hold
 * them, and they must never be reworded. The daemon gives each a caveat's code, and everything
 * after that reads the code.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#define GAP_REASON_MERGED_LOSSES \
	"records were lost, and their count for a part of this time is not exact"
#define GAP_CODE_MERGED_LOSSES "gap_merged_losses"

#define GAP_REASON_MERGED_STATES \
	"it stopped too often to keep each gap while the daemon took no data"
#define GAP_CODE_MERGED_STATES "gap_merged_states"

#define GAP_REASON_POLICY_PAUSED "the policy leaves it out"
#define GAP_REASON_POLICY_UNTRACED "the policy left it out when it started"
#define GAP_CODE_POLICY "gap_policy"

/* Returns whether a source with this reason is untraced on purpose. `reason` may be NULL. */
static inline bool gap_is_by_policy(const char *reason)
{
	return reason && (strcmp(reason, GAP_REASON_POLICY_PAUSED) == 0 ||
			  strcmp(reason, GAP_REASON_POLICY_UNTRACED) == 0);
}
