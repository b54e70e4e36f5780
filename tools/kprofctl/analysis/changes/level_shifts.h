/* Finds the places where a noisy series jumps to a new level and stays there. It does no I/O. */
#pragma once

#include <stddef.h>

/* A level must hold for this many points on each side of a shift. */
#define LEVEL_SHIFT_LASTING_POINTS 10

/* The point at `index` may be a mix of both levels, so it belongs to neither side. */
struct level_shift {
	size_t index;
	/* The levels are those of the points [first, index) and (index, end). */
	size_t first;
	size_t end;
	double before;
	double after;
	/* This is where the jump came, in points, where point i reaches from i to i + 1. */
	double place;
};

/*
 * Finds the shifts of at least `least_ratio`, up or down, among positive values. On success the
 * caller frees *shifts, which are in the series' sequence. Returns their number, or -ENOMEM.
 */
ptrdiff_t level_shifts_find(const double *values, size_t count, double least_ratio,
			    struct level_shift **shifts);
