/* One process on one GPU, while the causes of its idle time are being found. */
#pragma once

#include "daemon/query/busy_query.h"
#include "daemon/query/idle/tally.h"

struct idle_row {
	struct answer *answer;
	struct tally *tally;
	const struct busy_group *group;
	/* Records may be missing in these times, so what looks idle there gets no cause. */
	struct intervals untraced;
	/* If this is set, the walk passes each idle interval here instead of tallying it. */
	int (*visit)(void *context, struct tally_key key, struct window idle);
	void *context;
};

/* Fills row->untraced, which the caller releases. The snapshot must be open. */
int idle_row_find_untraced(struct idle_row *row);

/*
 * Tallies the sums of the steps in the minutes or hours that begin before *until_ns, and moves that
 * on to the end of the last such step if it is later. The snapshot must be open.
 */
int idle_row_sum_steps(struct idle_row *row, uint64_t *until_ns);

/* Tallies the idle intervals within the window, from the records. The snapshot must be open. */
int idle_row_walk(struct idle_row *row, struct window window);
