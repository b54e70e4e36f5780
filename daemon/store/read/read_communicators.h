/* Reads the counts of a source's NCCL calls. */
#pragma once

#include "daemon/store/read/snapshot.h"

/*
 * Reads a source's communicators, sorted by id. A damaged one is left out. The caller frees them
 * with communicators_free, also after a failure.
 */
int snapshot_communicators(struct snapshot *snapshot, int64_t source, size_t *count,
			   Kprof__Communicator ***items);
void communicators_free(Kprof__Communicator **items, size_t count);

/* Visits each source that has ended, and that shares a communicator with a connected one. */
int snapshot_each_ended_partner(struct snapshot *snapshot, int (*visit)(void *context, int64_t id),
				void *context);
/*
 * Visits, in rising order, the sources that had not ended before since_ns, and those that are
 * linked to them by communicators. In an older file it visits all.
 */
int snapshot_each_source_since(struct snapshot *snapshot, uint64_t since_ns,
			       int (*visit)(void *context, int64_t id), void *context);
