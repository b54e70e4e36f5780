/*
 * Busy time: for how long at least one record was running. It is kept for each track, which is one
 * device of one source, by the minute and by the hour.
 */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/store/busy/intervals.h"
#include "daemon/store/sqlite/db.h"
#include "proto/util/clock.h"

/* Of a record that lasts longer, only this much counts. */
#define BUSY_MAX_RECORD_NS DAY_NS

/* Each is the union of some records, so no further record makes one smaller. */
enum busy_measure {
	BUSY_ANY,
	BUSY_COMPUTE,
	BUSY_COMMUNICATION,
	BUSY_COPY,
	/* What BUSY_ANY has beyond this is communication that nothing overlaps. */
	BUSY_COMPUTE_OR_COPY,
	BUSY_MEASURE_COUNT
};

/* The bit of the narrowest measure that such a record counts in. */
uint8_t busy_measures_of(Kprof__Kind kind, enum kernel_class class);

/* When some records ran, for each measure. All zeros is an empty one. */
struct cover {
	/* Records go to the narrowest measures. The other two are joined from those as it settles.
	 */
	struct intervals sets[BUSY_MEASURE_COUNT];
	bool unjoined;
};

/*
 * Adds the parts within a window of the block's records on one device. `measures` has an entry for
 * each name of the block. Widens *extent, if that is not NULL, by those records as a whole.
 */
int cover_add(struct cover *cover, const struct block *block, const uint8_t *measures,
	      uint64_t device, struct window within, struct window *extent);
int cover_settle(struct cover *cover);
/* It must be settled. */
const struct intervals *cover_of(const struct cover *cover, enum busy_measure measure);
/* Settles it, and drops what has ended by then. */
int cover_forget(struct cover *cover, uint64_t time_ns);
void cover_release(struct cover *cover);

/* Goes through the devices of a block. All zeros is the start. */
struct device_walk {
	uint64_t device;
	size_t row;
	bool seen[LIMIT_DEVICES + 1];
};

bool device_walk_next(struct device_walk *walk, const struct block *block);
/* What is not counted of a block's overlong records on one device lies within this. */
struct window busy_left_out(const struct block *block, uint64_t device);

/* No source has this id. */
#define BUSY_SHARER_UNKNOWN 0

/*
 * A part of a track's time in which another track of the same GPU was busy too, and had been folded
 * first. No instant is in two shares. The tracks of the same user are taken first, so their shares
 * do not depend on what other users ran.
 */
struct busy_share {
	/* With BUSY_SHARER_UNKNOWN, the times may be too low. */
	int64_t source;
	bool other_user;
	uint64_t ns[BUSY_MEASURE_COUNT];
};

/* A GPU's busy time is that of its tracks, less their shares. */
struct busy_rollup {
	/* From its first busy instant to its last. */
	struct window extent;
	uint64_t ns[BUSY_MEASURE_COUNT];
	/* Records came when earlier ones of their time were unreadable, so it may be too high. */
	bool doubtful;
	size_t share_count;
	struct busy_share *shares;
};

#define BUSY_ROLLUP_EMPTY ((struct busy_rollup){.extent = WINDOW_NONE})

int busy_rollup_share(struct busy_rollup *rollup, const struct busy_share *share);
int busy_rollup_merge(struct busy_rollup *into, const struct busy_rollup *from);
/* What it adds to the busy time of its GPU. */
uint64_t busy_rollup_unshared_ns(const struct busy_rollup *rollup, enum busy_measure measure);
void busy_rollup_release(struct busy_rollup *rollup);
/* Times are stored from the start of the period. Replaces the content of `out`. */
int busy_rollup_encode(const struct busy_rollup *rollup, uint64_t period_ns, struct buffer *out);
/* The caller releases *rollup, also after a failure. -EBADMSG: damaged. */
int busy_rollup_decode(struct cursor in, uint64_t period_ns, struct busy_rollup *rollup);

/* A folded block of GPU records. `owner` is the caller's. */
struct busy_block {
	int64_t id;
	struct window reach;
	void *owner;
};

/* All zeros is an empty one. The caller frees the items. */
struct busy_blocks {
	struct busy_block *items;
	size_t count;
	size_t capacity;
};

/* Appends those of a source's blocks, up to an id, in which something of `wanted` may have run. */
int busy_blocks_find(struct db *db, int64_t source, int64_t last_id, const struct intervals *wanted,
		     void *owner, struct busy_blocks *blocks);
/* By their first start. */
void busy_blocks_sort(struct busy_blocks *blocks);

/* The rest is for queries, and needs an open snapshot. */

struct busy_track {
	int64_t source;
	uint64_t device; /* may be VALUE_UNKNOWN */
	/* From the first start to the last end of its folded records, less the hours that expired.
	 */
	struct window extent;
	/* Where its records may have been deleted. */
	struct window gone;
	/* Where some of its busy time was not counted. */
	struct window left_out;
};

/* Those that may have had their source running in the window. */
int snapshot_each_busy_track(struct snapshot *snapshot, struct window window,
			     int (*visit)(void *context, const struct busy_track *track),
			     void *context);

struct busy_row {
	struct window period;
	/* Hours only: minutes from before this may have been deleted. */
	uint64_t minutes_gone_ns;
	struct cursor encoded; /* for busy_rollup_decode */
};

int snapshot_each_busy_row(struct snapshot *snapshot, const struct busy_track *track, bool hourly,
			   struct window window,
			   int (*visit)(void *context, const struct busy_row *row), void *context);
/* busy_blocks_find, up to the watermark. */
int snapshot_find_busy_blocks(struct snapshot *snapshot, int64_t source,
			      const struct intervals *wanted, void *owner,
			      struct busy_blocks *blocks);
