/* What queries read of busy time. Every function needs a snapshot that has begun. */
#pragma once

#include "daemon/store/busy/busy_rollup.h"
#include "daemon/store/read/snapshot.h"
#include "daemon/store/sqlite/busy_blocks.h"

struct busy_track {
	int64_t source;
	uint64_t device; /* may be VALUE_UNKNOWN */
	/*
	 * It reaches from the first start to the last end of its folded records, less the hours
	 * that expired.
	 */
	struct window extent;
	/* Its records may have been deleted in this window. */
	struct window gone;
	/* Some of its busy time in this window was not counted. */
	struct window left_out;
};

/* Visits the tracks whose source may have been running in the window. */
int snapshot_each_busy_track(struct snapshot *snapshot, struct window window,
			     int (*visit)(void *context, const struct busy_track *track),
			     void *context);

struct busy_row {
	struct window period;
	/* For an hour, minutes from before this time may have been deleted. */
	uint64_t minutes_gone_ns;
	struct cursor encoded; /* for busy_rollup_decode */
};

/* Visits a track's busy rollups of the minutes or hours that touch the window. */
int snapshot_each_busy_row(struct snapshot *snapshot, const struct busy_track *track, bool hourly,
			   struct window window,
			   int (*visit)(void *context, const struct busy_row *row), void *context);
/* Appends the source's folded blocks whose records may have run during `wanted`. */
int snapshot_find_busy_blocks(struct snapshot *snapshot, int64_t source,
			      const struct intervals *wanted, void *owner,
			      struct busy_blocks *blocks);

/* Returns whether the source has folded kernels, copies or memsets on that device. */
bool snapshot_has_busy_track(struct snapshot *snapshot, int64_t source, uint64_t device);
