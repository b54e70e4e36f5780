/* Finds busy rollups that were made when a kernel was on the other side of compute and
 * communication. */
#pragma once

#include "daemon/query/answer/answer.h"

/*
 * Sets *found to whether the source's busy rollups of this hour may count one of its kernels in a
 * class that it no longer has. The answer's snapshot must be open.
 */
int reclassed_find(struct answer *answer, int64_t source, struct window hour, bool *found);
