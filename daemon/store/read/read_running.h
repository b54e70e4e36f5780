/*
 * Finds what was running during a window, even if it started long before. An empty window stands
 * for the instant at its start. Visitors work as in snapshot.h.
 */
#pragma once

#include "daemon/store/read/snapshot.h"

/* Visits the sources whose first record starts before the window's end and whose last ends in or
 * after it. */
int snapshot_each_running_source(struct snapshot *snapshot, struct window window,
				 int (*visit)(void *context, int64_t id), void *context);

typedef int running_block_visitor(void *context, const struct block_row *row, uint64_t count);
/*
 * Visits such blocks of one source and family by their first start, with their end_ns and count of
 * records. The visitor may call this again.
 */
int snapshot_each_running_block(struct snapshot *snapshot, int64_t source, enum family family,
				struct window window, running_block_visitor *visit, void *context);
