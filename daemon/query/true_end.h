/* Finds where a track ends, if its records that are stamped in the future are left out. */
#pragma once

#include "daemon/query/busy_query.h"

/*
 * Sets track->true_end_ns to the end of the last record that starts before `horizon_ns`, and to no
 * more than that time. The answer's snapshot must be open. Returns 0 or a negative errno.
 */
int true_end_find(struct answer *answer, struct track *track, uint64_t horizon_ns);
