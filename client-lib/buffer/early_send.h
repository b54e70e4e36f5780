/*
 * Decides when records are sent ahead of the regular batch. A worker of a process pool ends by
 * _exit or by a signal soon after its last record, and keeps only what has been sent by then.
 *
 * While the sender thread is listening, the next record wakes it, so an idle process wakes no
 * more often for this. Each early send uses up one credit, and only quiet time earns credit back.
 * A process that records all the time therefore soon sends just the regular batches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It belongs to the sender thread, and starts as all zeros. */
struct early_send {
	unsigned credits_used;
	uint64_t not_before_ns;
	/* This is what chunk_queue_total returned at the last regular batch. */
	uint64_t chunks_seen;
};

/* Returns whether the next record should wake the sender thread. Any thread may ask. */
bool early_send_is_listening(void);
/* Wakes the sender thread if it is listening. Call it with the lock, after queuing a chunk. */
void early_send_request(void);
/* Forgets what the parent's sender thread was listening for. */
void early_send_after_fork(void);

/* The rest is for the sender thread, without the lock. */

/* Call this before a regular batch is collected. Unless `useful`, no early send follows it. */
void early_send_begin_interval(struct early_send *early, bool useful);
/* Returns when the next early send is due, or UINT64_MAX if none has been requested. */
uint64_t early_send_due_ns(const struct early_send *early);
/* Call this before an early send is collected. Unless `useful`, no other follows it. */
void early_send_begin(struct early_send *early, bool useful);
