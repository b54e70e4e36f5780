/*
 * Busy time: for how long at least one record was running. It is kept for each track, which is one
 * device of one source, by the minute and by the hour.
 */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/store/busy/intervals.h"
#include "daemon/store/format/block.h"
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
struct interval_set {
	/* Records go to the narrowest measures. The other two are joined from those as it settles.
	 */
	struct intervals sets[BUSY_MEASURE_COUNT];
	bool unjoined;
};

/*
 * Adds the parts within a window of the block's records on one device. `measures` has an entry for
 * each name of the block. Widens *extent, if that is not NULL, by those records as a whole.
 */
int interval_set_add(struct interval_set *set, const struct block *block, const uint8_t *measures,
		     uint64_t device, struct window within, struct window *extent);
int interval_set_settle(struct interval_set *set);
/* It must be settled. */
const struct intervals *interval_set_of(const struct interval_set *set, enum busy_measure measure);
/* Settles it, and drops what has ended by then. */
int interval_set_forget(struct interval_set *set, uint64_t time_ns);
void interval_set_release(struct interval_set *set);

/* Goes through the devices of a block. All zeros is the start. */
struct device_walk {
	uint64_t device;
	size_t row;
	bool seen[LIMIT_DEVICES + 1];
};

bool device_walk_next(struct device_walk *walk, const struct block *block);
/* What is not counted of a block's overlong records on one device lies within this. */
struct window busy_left_out(const struct block *block, uint64_t device);
