/* Keeps records that are stamped long before their program began from stretching its wall time. */
#pragma once

#include "daemon/query/busy_query.h"

/*
 * Sets track->true_start_ns if all such records lie before the answer's window, and otherwise notes
 * a caveat if there are any. The answer's snapshot must be open. Returns 0 or a negative errno.
 */
int true_start_find(struct answer *answer, struct track *track);
