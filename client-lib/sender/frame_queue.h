/*
 * The frames that a new connection would need, in order: the hello, the batches that are not
 * acknowledged, and the definitions that those and future batches refer to.
 */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "proto/ingest.pb-c.h"

/* A zeroed struct is an empty queue. */
struct frame_queue {
	struct queued_frame *head;
	struct queued_frame *tail;
	/* The present connection has written everything before this frame and offset. */
	struct queued_frame *next;
	size_t next_offset;
	/* It counts the frames from the first unacknowledged batch on. */
	size_t queued_bytes;
	uint64_t stored_batch;
	/* The set of the kinds of all names that were ever queued. */
	unsigned used_kinds;
	/* The set of the kinds that this connection's welcome allows, or 0 before it has come. */
	unsigned accepted_kinds;
	/* It is NULL until a kind is used that this connection's daemon does not accept. */
	struct kind_filter *filter;
};

/* Encodes the message. A batch that is stored already is left out. */
int frame_queue_add(struct frame_queue *queue, const Kprof__FromSource *message);
/*
 * Takes the kinds that the daemon does not accept out of what this connection will send. Call it
 * before frame_queue_peek. Returns 0 or -ENOMEM, after which the queue must be rewound.
 */
int frame_queue_filter(struct frame_queue *queue);
/* Returns whether a frame can be written. One with a newer kind waits for the daemon's welcome. */
bool frame_queue_is_writable(const struct frame_queue *queue);
/* Points at most `capacity` vectors at what is to be written, and returns how many. */
size_t frame_queue_peek(const struct frame_queue *queue, struct iovec *vectors, size_t capacity);
/* Notes that the socket has taken that many of the bytes that frame_queue_peek gave. */
void frame_queue_advance(struct frame_queue *queue, size_t written_bytes);
/* Frees this batch, those before it, and the definitions that nothing needs any more. */
void frame_queue_acknowledge(struct frame_queue *queue, uint64_t batch);
/* Starts over for a new connection. */
void frame_queue_rewind(struct frame_queue *queue);
/* Returns the number of records and losses in the batches that are not acknowledged. */
uint64_t frame_queue_unstored_records(const struct frame_queue *queue);
/* Returns the earliest time of a record or loss that is not acknowledged, or UINT64_MAX. */
uint64_t frame_queue_unstored_since_ns(const struct frame_queue *queue);
void frame_queue_release(struct frame_queue *queue);
