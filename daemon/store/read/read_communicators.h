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
