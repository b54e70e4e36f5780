/*
 * Busy time: for how long at least one record was running. It is kept for each track, which is one
 * device of one source, by the minute and by the hour.
 */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/store/busy/intervals.h"
#include "daemon/store/format/block.h"
#include "proto/util/clock.h"

/* Only this much of a longer record counts. */
#define BUSY_MAX_RECORD_NS DAY_NS

/* Each measure is the union of some records, so a further record never makes one smaller. */
enum busy_measure {
	BUSY_ANY,
	BUSY_COMPUTE,
	BUSY_COMMUNICATION,
	BUSY_COPY,
	/* What BUSY_ANY has beyond this is communication that nothing overlaps. */
	BUSY_COMPUTE_OR_COPY,
	BUSY_MEASURE_COUNT
};

/* Returns the bit of the narrowest measure that such a record counts in, or 0 if there is none. */
uint8_t busy_measures_of(Kprof__Kind kind, enum kernel_class class);

/* It says when some records ran, for each measure. All zeros is an empty one. */
struct interval_set {
	/* Records go to the narrowest measures. Settling computes the other two from those. */
	struct intervals sets[BUSY_MEASURE_COUNT];
	bool unjoined;
};

/*
 * Adds the block's records on one device, cut to `within`. `measures` has an entry for each name of
 * the block. Widens *extent, if that is not NULL, by the uncut records. Returns 0 or -ENOMEM.
 */
int interval_set_add(struct interval_set *set, const struct block *block, const uint8_t *measures,
		     uint64_t device, struct window within, struct window *extent);
/* Makes the set ready to be read after records were added. Returns 0 or -ENOMEM. */
int interval_set_settle(struct interval_set *set);
/* Returns the intervals of one measure, which the set owns. The set must be settled. */
const struct intervals *interval_set_of(const struct interval_set *set, enum busy_measure measure);
/* Settles the set, and drops what has ended by time_ns. Returns 0 or -ENOMEM. */
int interval_set_forget(struct interval_set *set, uint64_t time_ns);
/* Takes a window out of a settled set, which must be settled again. Returns 0 or -ENOMEM. */
int interval_set_cut_out(struct interval_set *set, struct window window);
void interval_set_release(struct interval_set *set);

/* This iterates over the devices of a block. All zeros is the start. */
struct device_walk {
	uint64_t device;
	size_t row;
	bool seen[LIMIT_DEVICES + 1];
};

/* Sets walk->device to the block's next device. Returns false if there is none. */
bool device_walk_next(struct device_walk *walk, const struct block *block);
/* Returns a window around what BUSY_MAX_RECORD_NS cuts off the block's records on one device. */
struct window busy_left_out(const struct block *block, uint64_t device);
