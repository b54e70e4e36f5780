/* A thread's own buffer. Recording takes no lock until a piece of it is full. */
#pragma once

#include <stdbool.h>

#include "client-lib/buffer/record.h"

/*
 * A thread enters, adds any number of records, and leaves soon. With no memory the recorder is
 * NULL, which the other two take. None of them changes errno. Until it leaves, the text at the
 * address of a name must stay the same, unless it is a range's.
 */
struct recorder *recorder_enter(void);
/* Copies the record. Fails as kprof_kernel_record does, and counts the loss. */
int recorder_add(struct recorder *recorder, const struct record *record);
/* For chunk_writer_add_cached, until it leaves. NULL with no recorder. */
struct chunk_writer *recorder_chunk_writer(struct recorder *recorder);
void recorder_leave(struct recorder *recorder);
/* All three in one. */
int recorder_add_one(const struct record *record);

/* The rest is for the runtime itself. */

int recorders_init(void);
/* In a forked child, whose one thread still has the parent's recorder. */
void recorders_forget(void);
/*
 * Queues every thread's chunk. A thread that is recording just now is asked to do that itself.
 * With `again`, only those are looked at. Returns whether none is left. Needs the lock.
 */
bool recorders_collect(bool again);
