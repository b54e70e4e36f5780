/* Adds up the GPU time that each user held, and how busy it was. */
#pragma once

#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/analysis/trend/busy_trend.h"

/* It owns its items and caveats. A zeroed one is empty. */
struct busy_by_user {
	/* The uid is that of sum.source. The user with the most idle time comes first. */
	struct trend_point *items;
	size_t count;
	/* These are the caveats of the processes, and of any further question. */
	struct caveat_list caveats;
};

/*
 * Fills *users from the rows of processes, which it sorts and borrows, and which were fetched with
 * these filters. A GPU counts once while several processes of a user have it, and not at all while
 * none does. Release *users also after a failure. Returns an exit status, and prints any error.
 */
int busy_by_user_make(const struct session *session, const struct filter_list *filters,
		      struct busy_times *processes, struct busy_by_user *users);
void busy_by_user_release(struct busy_by_user *users);
