/* Fetches how long each GPU was busy, and with what. */
#pragma once

#include "tools/kprofctl/client/answer.h"

/* Owns its array and the replies that the items point into. A zeroed one is empty. */
struct busy_times {
	/* The items are sorted by job, rank, host, GPU and pid. */
	const Kprof__Busy **items;
	size_t count;
	struct answer answer;
};

/*
 * Fetches one item for each process on each GPU, or with `whole_gpus` one for each GPU. The caller
 * releases *times, also after a failure. Returns an exit status, and prints any error.
 */
int busy_times_fetch(const struct session *session, const struct filter_list *filters,
		     bool whole_gpus, struct busy_times *times);
/* Fetches as busy_times_fetch does, with each item split by the minute or the hour. */
int busy_times_fetch_series(const struct session *session, const struct filter_list *filters,
			    bool whole_gpus, uint64_t interval_ns, struct busy_times *times);
void busy_times_release(struct busy_times *times);
