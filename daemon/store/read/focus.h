/*
 * A focus lets a snapshot pass over the sources that a question is not about. The store has no
 * index on jobs, so without one a question about one job would read the hours of all others.
 */
#pragma once

#include "daemon/store/read/snapshot.h"

/*
 * Reads the identity of every source, and until snapshot_end takes those that `is_wanted` refuses
 * for cleared ones: snapshot_source does not find them, and visitors may leave out their rows. A
 * source whose identity is damaged is always kept. This takes about a microsecond for each source.
 */
int snapshot_focus(struct snapshot *snapshot,
		   bool (*is_wanted)(const Kprof__Source *source, const void *context),
		   const void *context);
/* Returns whether the source is in the focus, as all are if there is none. */
bool snapshot_has_in_focus(const struct snapshot *snapshot, int64_t source);
/* Cuts off the ends of a window in which no source in the focus has an hour or a block. */
struct window snapshot_cut_to_focus(const struct snapshot *snapshot, struct window window);
