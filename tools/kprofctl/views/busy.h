/* Busy time: asking for it, and holding it. */
#pragma once

#include "tools/kprofctl/client/answer.h"

/* Owns everything. All zeros is an empty one. */
struct busy_times {
	/* By job, rank, host, GPU and pid. */
	const Kprof__Busy **items;
	size_t count;
	struct answer answer;
};

/* The caller releases *times, also after a failure. Reports. */
int busy_times_fetch(const struct session *session, const struct filter_list *filters,
		     bool whole_gpus, struct busy_times *times);
void busy_times_release(struct busy_times *times);
