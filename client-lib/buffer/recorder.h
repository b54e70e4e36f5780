/* A thread's own buffer. Recording takes no lock until a piece of it is full. */
#pragma once

#include <stdbool.h>

#include "client-lib/buffer/event.h"

/*
 * A thread enters, adds any number of records, and leaves soon. With no memory the recorder is
 * NULL, which the other two take. None of them changes errno. Until it leaves, the text at the
 * address of a name must stay the same, unless it is a range's.
 */
struct recorder *recorder_enter(void);
/* Copies the event. Fails as kprof_kernel_record does, and counts the loss. */
int recorder_add(struct recorder *recorder, const struct event *event);
/* For writer_add_familiar, until it leaves. NULL with no recorder. */
struct writer *recorder_writer(struct recorder *recorder);
void recorder_leave(struct recorder *recorder);
/* All three in one. */
int recorder_add_one(const struct event *event);

/* The rest is for the runtime itself. */

int recorders_init(void);
/* In a forked child, whose one thread still has the parent's recorder. */
void recorders_forget(void);
/*
 * Queues every thread's chunk. A thread that is recording just now is asked to do that itself.
 * With `again`, only those are looked at. Returns whether none is left. Needs the lock.
 */
bool recorders_collect(bool again);
