/* Finds the kernel of each call of NCCL, and makes one record of the kind `collective` of the two.
 */
#pragma once

#include "client-lib/buffer/chunk.h"
#include "client-lib/collectives/communicators.h"

/* Keeps a call until its kernel comes. With no room the call gets no record. Needs the lock. */
void matching_add_call(const struct collective_call *call);
/* Forgets the parent's calls and kernels. */
void matching_after_fork(void);

/* Only the sender thread may call the rest, without the lock. */

/* Notes a chunk's GPU records. It does nothing in a process that has not called NCCL. */
void matching_read_chunk(const struct chunk *chunk);
/*
 * Gives the sender the records of the calls whose kernels have come, or are not expected. With
 * SEAL_GOODBYE no call waits any longer.
 */
void matching_send(struct sender *sender, enum seal seal);
