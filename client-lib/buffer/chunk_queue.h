/* The chunks that their threads are done with, which wait for the sender thread. */
#pragma once

#include "client-lib/buffer/chunk.h"

/* Takes the chunk over, and wakes the sender thread if many bytes are waiting. Needs the lock. */
void chunk_queue_add(struct chunk *chunk);
/* Empties the queue, and returns its chunks linked by `next`, oldest first. Takes the lock. */
struct chunk *chunk_queue_take_all(void);
/* Returns how many chunks this process has queued so far. Any thread may call it. */
uint64_t chunk_queue_total(void);
/* Abandons the parent's chunks. */
void chunk_queue_after_fork(void);
