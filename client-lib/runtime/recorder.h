/* A thread's own buffer. Recording takes no lock until a piece of it is full. */
#pragma once

#include <stdbool.h>

#include "proto/ingest.pb-c.h"
#include "proto/shape.h"

/* A kernel, copy or fill. What is not known is VALUE_UNKNOWN. */
struct work {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t stream;
	uint64_t correlation;
	uint64_t graph;
	uint64_t bytes;
	uint32_t device;
	struct shape shape;
};

/*
 * A thread enters, adds any number of records, and leaves soon. With no memory the recorder is
 * NULL, which the other two take. None of them changes errno.
 */
struct recorder *recorder_enter(void);
/* Copies the name. Fails as kprof_kernel_record does, and counts the loss. */
int recorder_add_work(struct recorder *recorder, Kprof__Kind kind, const char *name,
		      const struct work *work);
void recorder_leave(struct recorder *recorder);

/* The rest is for the runtime itself. */

int recorders_init(void);
/* In a forked child, whose one thread still has the parent's recorder. */
void recorders_forget(void);
/*
 * Queues every thread's chunk. A thread that is recording just now is asked to do that itself.
 * With `again`, only those are looked at. Returns whether none is left. Needs the lock.
 */
bool recorders_collect(bool again);
