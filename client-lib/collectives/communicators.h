/*
 * Counts this process's calls of NCCL for each communicator, from its creation on. The counts pass
 * through no buffer of records, so they stay right while records are dropped or paused.
 */
#pragma once

#include "client-lib/sender/sender.h"
#include "proto/wire/shared_counts.h"

/* One call of NCCL that moves data. */
struct collective_call {
	uint64_t communicator;
	uint64_t time_ns;
	uint64_t bytes;
	/* It is 0 for a send or a receive, unless that completes an all-to-all. */
	uint64_t sequence;
	/* Calls between one ncclGroupStart and its end share this. It is 0 outside a group. */
	uint32_t group;
	/* This is the communicator's size, or 0 if that is not known. */
	uint32_t ranks;
	/* It is an enum collective_operation. */
	uint8_t operation;
	/* NCCL launches no kernel for it, or one on each of several GPUs. */
	bool has_no_kernel;
	/* Only matching.c uses these: whether it has a record, and whether it is done with. */
	bool is_sent;
	bool is_done;
};

/* These need the lock. Those that return bool give false if there are too many communicators. */

/* Notes that this process has made `local_ranks` ranks of a communicator. A size of 0 is unknown.
 */
bool communicators_note_created(uint64_t id, uint32_t size, uint32_t rank, uint32_t local_ranks,
				uint64_t time_ns);
/* Notes that a communicator is destroyed or aborted. */
void communicators_note_ended(uint64_t id, uint32_t size, uint32_t rank, uint64_t time_ns);
/*
 * Counts a call, and sets its `sequence`, `ranks` and `has_no_kernel`. `peer` is the other rank of
 * a send.
 */
bool communicators_count(struct collective_call *call, uint64_t peer);
/* Forgets the parent's communicators, and stops writing to the memory that it shares. */
void communicators_after_fork(void);

/*
 * Gives the sender the communicators that have changed since *sent_change, and raises that. If the
 * daemon has shared memory with the sender, the counts are copied there from now on. Only the
 * sender thread may call it, without the lock.
 */
int communicators_send(struct sender *sender, uint64_t *sent_change);
