/* The losses of an answer by the minute or by the hour, so that a chart can mark their intervals.
 */
#pragma once

#include "daemon/store/read/snapshot.h"

/* A struct of zeros takes no losses. Set interval_ns before any are added. */
struct loss_series {
	uint64_t interval_ns;
	struct interval_losses *intervals;
	/* loss_series_message fills this in. */
	Kprof__LossSeries message;
};

/*
 * Adds the losses of one minute or hour to its interval. An hour whose minutes are gone is an
 * interval of its own. Returns 0 or -ENOMEM.
 */
int loss_series_add(struct loss_series *series, struct window period,
		    const uint64_t losses[LOSS_CAUSE_COUNT]);
/*
 * Sets *message to one that borrows from the series, or to NULL if it takes no losses or has more
 * intervals than a frame can hold. Call it once. Returns 0 or -ENOMEM.
 */
int loss_series_message(struct loss_series *series, Kprof__LossSeries **message);
void loss_series_release(struct loss_series *series);
