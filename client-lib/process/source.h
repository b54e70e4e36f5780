/*
 * A source is the stream of records that a process sends under one identity. This file sends one
 * source's records, status and losses. source_list.h decides when sources begin and end.
 */
#pragma once

#include <stdatomic.h>

#include "client-lib/buffer/chunk.h"
#include "client-lib/buffer/loss_counter.h"
#include "client-lib/buffer/mark_queue.h"
#include "client-lib/buffer/span_queue.h"
#include "client-lib/process/gpu_info.h"
#include "client-lib/process/identity.h"
#include "client-lib/process/tracer.h"
#include "client-lib/sender/sender.h"

struct source {
	/* These change under the lock. Only the sender thread removes a source from the list. */
	struct source *prev;
	struct source *next;
	/* It counts the chunks that are not read yet. Only the present source gets more. */
	atomic_size_t chunks;
	/* It holds the losses that the sender has not been given. */
	struct loss_counter lost;
	uint64_t began_ns;
	struct span_queue spans;
	struct mark_queue marks;

	/* The rest belongs to the sender thread. */
	Kprof__Hello *hello;
	/* It is set under the lock, so that a forked child finds a socket that it can close. */
	struct sender *sender;
	/* This much of the sender's queue has been counted against the budget. */
	size_t budgeted_bytes;
	struct gpu_info_sent gpu_info_sent;
	struct tracing_status status_sent;
	/* The sender has the communicators as they were at this change. */
	uint64_t communicators_sent;
	/* A flush that is under way waits until the daemon has stored this batch. */
	uint64_t awaited_batch;
	bool said_goodbye;
	bool connected;
	/* After the daemon refused it, a source starts over under a new id, ever more slowly. */
	unsigned refusals;
	uint64_t retry_at_ns;
};

/* Returns a source that begins now, or NULL if the budget or the allocator refuses. Needs the lock.
 */
struct source *source_new(const struct identity *identity);
/*
 * Sends the hello, and the status unless that is NULL, without waiting. Needs the lock, and a
 * source that the sender thread cannot have seen.
 */
void source_announce(struct source *source, const struct tracing_status *status);

/* Only the sender thread may call the rest, without the lock. */

/* Returns the source's sender, which is made if need be, or NULL if there is no memory for one. */
struct sender *source_sender(struct source *source);
/* Adds the chunk's records to its source's open batches, or counts them as lost. */
void source_read_chunk(struct chunk *chunk);
/* Queues all that the source has to send. It must have a sender, and not have ended. */
int source_seal(struct source *source, const struct tracing_status *status, enum seal seal);
/* Connects, sends and receives as sender_poll does. A source that is refused starts over. */
void source_poll(struct source *source, int timeout_ms);
/* Returns whether no daemon listens, or the daemon has just refused this source. */
bool source_is_cut_off(const struct source *source);
/* Returns whether the daemon has stored the source's goodbye. */
bool source_is_done(const struct source *source);
/* Closes the connection and frees the sender. source_sender would make a new one. */
void source_drop_sender(struct source *source);
/* Frees a source that has no sender, and is in no list. */
void source_free(struct source *source);
