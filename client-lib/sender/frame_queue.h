/*
 * The frames that a new connection would need, in order: the hello, the batches that are not
 * acknowledged, and the definitions that those and future batches refer to.
 */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "proto/ingest.pb-c.h"

/* All zeros is an empty one. */
struct outbox {
	struct parcel *head;
	struct parcel *tail;
	/* How far the present connection has got. */
	struct parcel *next;
	size_t next_offset;
	/* Of the frames from the first unacknowledged batch on. */
	size_t queued_bytes;
	uint64_t stored_batch;
};

/* Encodes the message. A batch that is stored already is left out. */
int outbox_add(struct outbox *outbox, const Kprof__FromSource *message);
/* Points at most `capacity` vectors at what is to be written, and returns how many. */
size_t outbox_peek(const struct outbox *outbox, struct iovec *vectors, size_t capacity);
void outbox_advance(struct outbox *outbox, size_t written_bytes);
/* Frees this batch, those before it, and the definitions that nothing needs any more. */
void outbox_acknowledge(struct outbox *outbox, uint64_t batch);
/* Starts over for a new connection. */
void outbox_rewind(struct outbox *outbox);
/* The records and losses in the batches that are not acknowledged. */
uint64_t outbox_unstored_records(const struct outbox *outbox);
/* The earliest time of a record or loss that is not acknowledged, or UINT64_MAX. */
uint64_t outbox_unstored_since_ns(const struct outbox *outbox);
void outbox_release(struct outbox *outbox);
