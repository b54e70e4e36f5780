/*
 * The counts of a process's NCCL calls, as the library keeps them. It also copies each change to
 * memory that the daemon has shared with it. A process that is stopped or killed sends no more
 * batches, and the daemon then finds its last calls there. The layout is part of the protocol.
 */
#pragma once

#include "proto/common.pb-c.h"
#include "proto/model/collectives.h"
#include "proto/model/limits.h"

#define COUNTS_OPERATIONS 16
_Static_assert(COLLECTIVE_OPERATION_COUNT <= COUNTS_OPERATIONS, "each operation has a count");

/* The fields are those of the message Communicator. What is not known is 0. */
struct communicator_counts {
	uint64_t id;
	uint64_t issued;
	uint64_t last_ns;
	uint64_t last_call_ns;
	uint32_t size;
	uint32_t rank;
	uint32_t local_ranks;
	uint16_t last_operation;
	uint16_t ended;
	uint64_t calls[COUNTS_OPERATIONS];
	/* It is written last, and is 0 in an entry that was never used. */
	uint64_t change;
};

struct shared_counts {
	/* This is the highest `change` of any entry. */
	uint64_t change;
	struct communicator_counts entries[LIMIT_COMMUNICATORS];
};

/* Fills in a message, which borrows from the counts. */
static inline void communicator_counts_to_message(struct communicator_counts *counts,
						  Kprof__Communicator *message)
{
	kprof__communicator__init(message);
	message->id = counts->id;
	message->issued = counts->issued;
	message->last_ns = counts->last_ns;
	message->has_last_call_ns = message->has_last_operation = counts->last_call_ns != 0;
	message->last_call_ns = counts->last_call_ns;
	message->last_operation = counts->last_operation;
	message->has_size = counts->size != 0;
	message->size = counts->size;
	message->has_local_ranks = counts->local_ranks > 1;
	message->local_ranks = counts->local_ranks;
	message->has_rank = message->has_size && !message->has_local_ranks;
	message->rank = counts->rank;
	message->has_ended = message->ended = counts->ended != 0;
	message->n_calls = COLLECTIVE_RECV + 1;
	message->calls = counts->calls;
	message->has_change = true;
	message->change = counts->change;
}
