/* The reasons of the gaps that a sender makes where it could not keep every detail. */
#pragma once

#define GAP_REASON_MERGED_LOSSES \
	"records were lost, and their count for a part of this time is not exact"
#define GAP_REASON_MERGED_STATES \
	"it stopped too often to keep each gap while the daemon took no data"
