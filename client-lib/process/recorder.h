/*
 * A recorder is one thread's own buffer. Recording takes no lock until a chunk is full.
 *
 * A thread enters, adds any number of records, and leaves soon. None of these calls changes errno.
 */
#pragma once

#include <stdbool.h>

#include "client-lib/buffer/record.h"

/*
 * Returns the calling thread's recorder. It returns NULL if there is no memory, or the thread has
 * entered already; the other functions accept that. Until the thread leaves, the text at the
 * address of a name must stay the same, unless it is a range's.
 */
struct recorder *recorder_enter(void);
/* Copies the record. It fails as kprof_kernel_record does, and then counts the loss. */
int recorder_add(struct recorder *recorder, const struct record *record);
/* Returns what chunk_writer_add_cached needs until the thread leaves, or NULL if given NULL. */
struct chunk_writer *recorder_chunk_writer(struct recorder *recorder);
void recorder_leave(struct recorder *recorder);
/* Enters, adds one record and leaves. Returns what recorder_add does. */
int recorder_add_one(const struct record *record);

/* The rest is for process/ itself. */

/* Call this once, when the library is loaded. After a failure, no thread gets a recorder. */
int recorders_init(void);
/* Abandons the parent's recorders, including the one that the child's thread still has. */
void recorders_after_fork(void);
/* Returns whether any thread has a recorder. Needs the lock. */
bool recorders_exist(void);
/*
 * Queues every thread's chunk. A thread that is recording just now is asked to do that itself.
 * With `again`, only those are looked at. Returns whether none is left. Needs the lock.
 */
bool recorders_collect(bool again);
