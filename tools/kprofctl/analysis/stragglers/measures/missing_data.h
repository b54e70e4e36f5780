/* Finds how much of each rank's time may look idle only because its records are missing. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"

struct missing {
	/* This is an upper bound, and is INFINITY if there is none. */
	double time_ns;
	/* This names the largest part of it, to follow "but". It is NULL if nothing is missing. */
	const char *what;
	double largest_ns;
};

/*
 * Fills an item of `missing` for each rank of one job. `times` has each rank's steps, or with
 * `by_steps` unset, its totals over the window.
 */
void missing_data_find(const struct inquiry *inquiry, const struct window_data *data,
		       const struct members *members, const struct step_time *times, bool by_steps,
		       struct missing *missing);
