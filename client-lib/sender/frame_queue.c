#include "client-lib/sender/frame_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/wire/frame.h"

struct parcel {
	struct parcel *next;
	Kprof__FromSource__MessageCase type;
	/* Definitions that empty the dictionaries first. */
	bool reset;
	/* No connection will need it again. */
	bool spent;
	uint64_t batch;
	uint64_t records;
	/* The earliest time among those records. */
	uint64_t first_ns;
	struct buffer frame;
};

static void parcel_free(struct parcel *parcel)
{
	buffer_release(&parcel->frame);
	free(parcel);
}

static size_t parcel_bytes(const struct parcel *parcel)
{
	return sizeof(*parcel) + parcel->frame.capacity;
}

static uint64_t earliest_time_ns(const Kprof__Batch *batch)
{
	uint64_t first_ns = UINT64_MAX;
	/* A packed column's origin is its least value. */
	for (size_t i = 0; i < batch->n_columns; i++)
		if (batch->columns[i]->tag == COLUMN_START)
			first_ns = batch->columns[i]->origin;
	for (size_t i = 0; i < batch->n_losses; i++)
		first_ns = MIN(first_ns, batch->losses[i]->time_ns);
	return first_ns;
}

static void label_parcel(struct parcel *parcel, const Kprof__FromSource *message)
{
	parcel->type = message->message_case;
	if (parcel->type == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS)
		parcel->reset = message->definitions->reset;
	if (parcel->type != KPROF__FROM_SOURCE__MESSAGE_BATCH)
		return;
	parcel->batch = message->batch->number;
	parcel->records = message->batch->count;
	parcel->first_ns = earliest_time_ns(message->batch);
	for (size_t i = 0; i < message->batch->n_losses; i++)
		parcel->records += message->batch->losses[i]->count;
}

int outbox_add(struct outbox *outbox, const Kprof__FromSource *message)
{
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH &&
	    message->batch->number <= outbox->stored_batch) {
		outbox_acknowledge(outbox, outbox->stored_batch);
		return 0;
	}
	struct parcel *parcel = calloc(1, sizeof(*parcel));
	if (!parcel)
		return -ENOMEM;
	int rc = frame_append(&parcel->frame, &message->base);
	if (rc < 0) {
		parcel_free(parcel);
		return rc;
	}
	label_parcel(parcel, message);

	*(outbox->tail ? &outbox->tail->next : &outbox->head) = parcel;
	outbox->tail = parcel;
	if (!outbox->next)
		outbox->next = parcel;
	outbox->queued_bytes += parcel_bytes(parcel);
	return 0;
}

size_t outbox_peek(const struct outbox *outbox, struct iovec *vectors, size_t capacity)
{
	size_t count = 0;
	size_t offset = outbox->next_offset;
	for (struct parcel *parcel = outbox->next; parcel && count < capacity;
	     parcel = parcel->next) {
		vectors[count++] = (struct iovec){.iov_base = parcel->frame.data + offset,
						  .iov_len = parcel->frame.length - offset};
		offset = 0;
	}
	return count;
}

void outbox_advance(struct outbox *outbox, size_t written_bytes)
{
	outbox->next_offset += written_bytes;
	while (outbox->next && outbox->next_offset >= outbox->next->frame.length) {
		outbox->next_offset -= outbox->next->frame.length;
		if (outbox->next->type == KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE)
			outbox->next->spent = true;
		outbox->next = outbox->next->next;
	}
}

/* A frame that is half written stays until it is whole, spent or not. */
static void remove_spent(struct outbox *outbox)
{
	bool waiting = false;
	outbox->tail = NULL;
	outbox->queued_bytes = 0;
	for (struct parcel **place = &outbox->head; *place;) {
		struct parcel *parcel = *place;
		if (parcel->spent && !(parcel == outbox->next && outbox->next_offset)) {
			*place = parcel->next;
			if (outbox->next == parcel)
				outbox->next = parcel->next;
			parcel_free(parcel);
			continue;
		}
		waiting |= parcel->batch > outbox->stored_batch;
		outbox->queued_bytes += waiting ? parcel_bytes(parcel) : 0;
		outbox->tail = parcel;
		place = &parcel->next;
	}
}

void outbox_acknowledge(struct outbox *outbox, uint64_t batch)
{
	if (batch > outbox->stored_batch)
		outbox->stored_batch = batch;

	struct parcel *last_reset = outbox->head;
	for (struct parcel *parcel = outbox->head; parcel && parcel->batch <= outbox->stored_batch;
	     parcel = parcel->next) {
		parcel->spent |= parcel->batch > 0;
		if (parcel->reset)
			last_reset = parcel;
	}
	for (struct parcel *parcel = outbox->head; parcel && parcel != last_reset;
	     parcel = parcel->next)
		parcel->spent |= parcel->type == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS;
	remove_spent(outbox);
}

void outbox_rewind(struct outbox *outbox)
{
	/* An order's number means something only on the connection that brought it. */
	for (struct parcel *parcel = outbox->head; parcel; parcel = parcel->next)
		parcel->spent |= parcel->type == KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE;
	outbox->next = outbox->head;
	outbox->next_offset = 0;
	remove_spent(outbox);
}

uint64_t outbox_unstored_records(const struct outbox *outbox)
{
	uint64_t records = 0;
	for (const struct parcel *parcel = outbox->head; parcel; parcel = parcel->next)
		records += parcel->spent ? 0 : parcel->records;
	return records;
}

uint64_t outbox_unstored_since_ns(const struct outbox *outbox)
{
	uint64_t since_ns = UINT64_MAX;
	for (const struct parcel *parcel = outbox->head; parcel; parcel = parcel->next)
		if (!parcel->spent && parcel->records)
			since_ns = MIN(since_ns, parcel->first_ns);
	return since_ns;
}

void outbox_release(struct outbox *outbox)
{
	while (outbox->head) {
		struct parcel *parcel = outbox->head;
		outbox->head = parcel->next;
		parcel_free(parcel);
	}
	*outbox = (struct outbox){0};
}
