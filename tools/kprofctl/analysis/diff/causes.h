/* Finds what lies behind a change other than slower kernels: a mix, an outlier or autotuning. */
#pragma once

#include "tools/kprofctl/analysis/diff/like_calls.h"
#include "tools/kprofctl/analysis/diff/sides.h"

/* Says in one word why a row's time changed. It never has the other sign than that change. */
enum reason {
	REASON_SLOWER,
	REASON_FASTER,
	REASON_OUTLIER,
	REASON_MIX,
	REASON_SHAPES,
	REASON_MORE_CALLS,
	REASON_FEWER_CALLS,
	REASON_MORE_TIME,
	REASON_LESS_TIME,
	REASON_NEW,
	REASON_GONE,
	REASON_SAME,
	REASON_COUNT
};

extern const char *const reason_names[REASON_COUNT];

/* Borrows from the comparison. An unknown value is NAN. */
struct causes {
	/* This owned array has an element for each change of the comparison. */
	struct like_calls *like;
	/* This share of the base's time in shared kernels has like calls in the new run. */
	double like_share;
	double like_slowdown_percent;
	/* This is the part of the comparison's from_speed_ns that like calls do not explain. */
	double from_mix_ns;
	bool mix_matters;

	/* Unless this is NULL, one call of this kernel makes at least half of the whole change. */
	const struct change *outlier;
	double from_outlier_ns;

	/* Unless there are none, an autotuner's trials on one side make at least half of it. */
	size_t trials;
	enum side trial_side;
	double from_trials_ns;

	/* Unless this is NULL, the work of this class moved from some kernels to others. */
	const char *swapped_class;
	double swapped_in_ns;
	double swapped_out_ns;
};

/*
 * Examines a comparison of the sides. The caller releases *causes, also after a failure. Returns 0
 * or a negative errno.
 */
int causes_find(const struct comparison *comparison, const struct diff_sides *sides,
		struct causes *causes);

/* Returns the reason for the change of a kernel or of one shape of it. `like` may be NULL. */
enum reason causes_reason(const struct change *change, const struct like_calls *like);

/* Returns the reason for the change of a class or range, whose calls have no common average. */
enum reason causes_reason_of_total(const struct change *change, double threshold_percent);

/* Returns by how much the longest call exceeds the others' average, or 0 if it is no outlier. */
double causes_outlier_ns(const struct stats *stats, const struct stats *other_side, double factor);
void causes_release(struct causes *causes);
