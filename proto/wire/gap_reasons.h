/*
 * The gaps that a sender makes where it could not keep every detail. A daemon of any release stores
 * a gap's reason and passes it on, but nothing else that could tell these gaps from others. So the
 * two reasons are constants of the protocol: stores and fleets hold them, and they must never be
 * reworded. The daemon gives each a caveat's code, and everything after that reads the code.
 */
#pragma once

#define GAP_REASON_MERGED_LOSSES \
	"records were lost, and their count for a part of this time is not exact"
#define GAP_CODE_MERGED_LOSSES "gap_merged_losses"

#define GAP_REASON_MERGED_STATES \
	"it stopped too often to keep each gap while the daemon took no data"
#define GAP_CODE_MERGED_STATES "gap_merged_states"
