/* Compares like calls with like, so that a changed mix of sizes is not taken for slower kernels. */
#pragma once

#include "tools/kprofctl/analysis/diff/breakdown.h"

/* Holds the calls of the base that the new run has the like of. A zeroed one has none. */
struct like_calls {
	double base_ns;
	/* This is the time that those calls would take at the new run's speed. */
	double new_ns;
};

/*
 * Fills `like`, which has a zeroed element for each change of the comparison. Calls are alike if
 * they have one launch shape and lie in one peak of the durations. `shapes` may be empty.
 */
void like_calls_find(const struct comparison *comparison, const struct breakdown *shapes,
		     struct like_calls *like);
