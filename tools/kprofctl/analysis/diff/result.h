/* Holds all that `diff` has found out about two runs, from which every format is written. */
#pragma once

#include "tools/kprofctl/analysis/diff/causes.h"
#include "tools/kprofctl/views/steps.h"

/* Owns its members but the sides. It must not be moved in memory. An unknown value is NAN. */
struct diff_result {
	const struct diff_sides *sides;
	enum group_key by;
	struct pairs pairs;
	/* This compares whole durations. The gate judges it, whatever the rows are. */
	struct comparison comparison;
	struct causes causes;
	/* These are the rows, unless `by` is the kernel. */
	struct breakdown breakdown;

	/* Host ranges nest, so where there are any, self times are compared too. */
	bool has_self;
	struct pairs self_pairs;
	struct comparison self_comparison;

	struct mean_step steps[SIDE_COUNT];
	double step_change_percent;
	/* This is the change in the time of copies and memsets, at the base's length. */
	double copy_change_ns;
};

/*
 * Compares the sides. The caller releases *result, also after a failure. Returns 0 or a negative
 * errno.
 */
int diff_result_make(const struct diff_sides *sides, enum group_key by, double threshold_percent,
		     struct diff_result *result);

/* Returns the comparison that people are shown: that of self times, if there is one. */
const struct comparison *diff_result_shown(const struct diff_result *result);

/* Returns the reason for a change of the comparison that is shown. */
enum reason diff_result_reason(const struct diff_result *result, const struct change *change);

/* Returns by how much a part of the mean step changed, or NAN if a side has no steps. */
double diff_result_step_change_ns(const struct diff_result *result, enum step_metric metric);

/* Returns the cause with most of the change in a step's idle time, or NULL if there is none. */
const char *diff_result_idle_cause(const struct diff_result *result);
void diff_result_release(struct diff_result *result);
