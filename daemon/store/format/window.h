/* A window of time, and arithmetic on windows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A window holds the instants from from_ns up to, but not including, until_ns. */
struct window {
	uint64_t from_ns;
	uint64_t until_ns;
};

#define WINDOW_ALL ((struct window){0, INT64_MAX})
/* This empty window leaves the other argument of window_hull unchanged. */
#define WINDOW_NONE ((struct window){INT64_MAX, 0})

static inline bool window_is_empty(struct window window)
{
	return window.from_ns >= window.until_ns;
}

static inline struct window window_overlap(struct window a, struct window b)
{
	return (struct window){a.from_ns > b.from_ns ? a.from_ns : b.from_ns,
			       a.until_ns < b.until_ns ? a.until_ns : b.until_ns};
}

static inline bool window_holds(struct window window, uint64_t time_ns)
{
	return time_ns >= window.from_ns && time_ns < window.until_ns;
}

static inline bool window_covers(struct window outer, struct window inner)
{
	return outer.from_ns <= inner.from_ns && outer.until_ns >= inner.until_ns;
}

/* Returns the shortest window that contains both. */
static inline struct window window_hull(struct window a, struct window b)
{
	return (struct window){a.from_ns < b.from_ns ? a.from_ns : b.from_ns,
			       a.until_ns > b.until_ns ? a.until_ns : b.until_ns};
}

static inline uint64_t window_length_ns(struct window window)
{
	return window_is_empty(window) ? 0 : window.until_ns - window.from_ns;
}
