/* Replaces a stretch of intervals with their lengths in each minute, which take far less memory. */
#pragma once

#include "daemon/store/busy/busy_rollup.h"

#define BUSY_SUMS_MINUTES 8

/* It owns nothing. All zeros is an empty one. */
struct busy_sums {
	/* The sums stand for what the set had in this window. Set both ends before the first call.
	 */
	struct window window;
	size_t count;
	struct busy_rollup minutes[BUSY_SUMS_MINUTES];
};

/*
 * Moves the set's time from the end of the window up to until_ns into the sums, or as much of it as
 * they have room for. Returns 0 or -ENOMEM.
 */
int busy_sums_take(struct busy_sums *sums, struct interval_set *set, uint64_t until_ns);
