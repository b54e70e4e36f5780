/* Reading any clock beside CLOCK_MONOTONIC, to about a nanosecond. Any thread. */
#pragma once

#include <stdint.h>

/* What the two clocks showed at one instant. Both are averages, so they have fractions. */
struct clock_pair {
	long double ticks, steady_ns;
};

/* Takes some tens of microseconds. */
struct clock_pair clock_pair_read(uint64_t (*read_clock)(void));
/* The clock's ticks in a nanosecond, between two readings. */
long double clock_pair_slope(struct clock_pair first, struct clock_pair last);
