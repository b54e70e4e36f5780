/* A list of encoded frames, each of which is freed once no connection can need it again. */
#include "client-lib/sender/frame_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client-lib/sender/kind_filter.h"
#include "proto/model/records.h"
#include "proto/wire/frame.h"

struct queued_frame {
	struct queued_frame *next;
	Kprof__FromSource__MessageCase type;
	/* The frame holds definitions that empty the dictionaries first. */
	bool reset;
	/* No connection will need it again. */
	bool obsolete;
	uint64_t batch;
	uint64_t records;
	/* This is the earliest time among those records. */
	uint64_t first_ns;
	/* The set of the kinds of the names that it defines. */
	unsigned kinds;
	struct buffer encoded;
	/* This connection's filter has seen it. If `replacement` is not empty, that is sent. */
	bool filtered;
	struct buffer replacement;
};

static void free_frame(struct queued_frame *frame)
{
	buffer_release(&frame->encoded);
	buffer_release(&frame->replacement);
	free(frame);
}

static size_t frame_memory_bytes(const struct queued_frame *frame)
{
	return sizeof(*frame) + frame->encoded.capacity + frame->replacement.capacity;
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

static void describe_frame(struct queued_frame *frame, const Kprof__FromSource *message)
{
	frame->type = message->message_case;
	if (frame->type == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS) {
		frame->reset = message->definitions->reset;
		for (size_t i = 0; i < message->definitions->n_names; i++)
			frame->kinds |= KIND_BIT(message->definitions->names[i]->kind);
	}
	if (frame->type != KPROF__FROM_SOURCE__MESSAGE_BATCH)
		return;
	frame->batch = message->batch->number;
	frame->records = message->batch->count;
	frame->first_ns = earliest_time_ns(message->batch);
	for (size_t i = 0; i < message->batch->n_losses; i++)
		frame->records += message->batch->losses[i]->count;
}

int frame_queue_add(struct frame_queue *queue, const Kprof__FromSource *message)
{
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH &&
	    message->batch->number <= queue->stored_batch) {
		frame_queue_acknowledge(queue, queue->stored_batch);
		return 0;
	}
	struct queued_frame *frame = calloc(1, sizeof(*frame));
	if (!frame)
		return -ENOMEM;
	int rc = frame_append(&frame->encoded, &message->base);
	if (rc < 0) {
		free_frame(frame);
		return rc;
	}
	describe_frame(frame, message);
	queue->used_kinds |= frame->kinds;

	*(queue->tail ? &queue->tail->next : &queue->head) = frame;
	queue->tail = frame;
	if (!queue->next)
		queue->next = frame;
	queue->queued_bytes += frame_memory_bytes(frame);
	return 0;
}

int frame_queue_filter(struct frame_queue *queue)
{
	if (!queue->accepted_kinds || !(queue->used_kinds & ~queue->accepted_kinds))
		return 0;
	if (!queue->filter)
		queue->filter = calloc(1, sizeof(*queue->filter));
	int rc = queue->filter ? 0 : -ENOMEM;
	/* Definitions that were written already have no such kind, but their entries have numbers.
	 */
	for (struct queued_frame *frame = queue->head; rc == 0 && frame; frame = frame->next) {
		if (frame->filtered)
			continue;
		frame->filtered = true;
		rc = kind_filter_apply(queue->filter, queue->accepted_kinds, &frame->encoded,
				       &frame->replacement);
		queue->queued_bytes += frame->replacement.capacity;
	}
	return rc;
}

static bool may_write(const struct frame_queue *queue, const struct queued_frame *frame)
{
	return frame && (queue->accepted_kinds || !(frame->kinds & ~KINDS_ALWAYS_ACCEPTED));
}

bool frame_queue_is_writable(const struct frame_queue *queue)
{
	return may_write(queue, queue->next);
}

static const struct buffer *bytes_to_send(const struct queued_frame *frame)
{
	return frame->replacement.length ? &frame->replacement : &frame->encoded;
}

size_t frame_queue_peek(const struct frame_queue *queue, struct iovec *vectors, size_t capacity)
{
	size_t count = 0;
	size_t offset = queue->next_offset;
	for (struct queued_frame *frame = queue->next; may_write(queue, frame) && count < capacity;
	     frame = frame->next) {
		const struct buffer *bytes = bytes_to_send(frame);
		vectors[count++] = (struct iovec){.iov_base = bytes->data + offset,
						  .iov_len = bytes->length - offset};
		offset = 0;
	}
	return count;
}

void frame_queue_advance(struct frame_queue *queue, size_t written_bytes)
{
	queue->next_offset += written_bytes;
	while (queue->next && queue->next_offset >= bytes_to_send(queue->next)->length) {
		queue->next_offset -= bytes_to_send(queue->next)->length;
		if (queue->next->type == KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE)
			queue->next->obsolete = true;
		queue->next = queue->next->next;
	}
}

/* A frame that is half written stays until it is whole, obsolete or not. */
static void remove_obsolete(struct frame_queue *queue)
{
	bool waiting = false;
	queue->tail = NULL;
	queue->queued_bytes = 0;
	for (struct queued_frame **place = &queue->head; *place;) {
		struct queued_frame *frame = *place;
		if (frame->obsolete && !(frame == queue->next && queue->next_offset)) {
			*place = frame->next;
			if (queue->next == frame)
				queue->next = frame->next;
			free_frame(frame);
			continue;
		}
		waiting |= frame->batch > queue->stored_batch;
		queue->queued_bytes += waiting ? frame_memory_bytes(frame) : 0;
		queue->tail = frame;
		place = &frame->next;
	}
}

void frame_queue_acknowledge(struct frame_queue *queue, uint64_t batch)
{
	if (batch > queue->stored_batch)
		queue->stored_batch = batch;

	struct queued_frame *last_reset = queue->head;
	for (struct queued_frame *frame = queue->head; frame && frame->batch <= queue->stored_batch;
	     frame = frame->next) {
		frame->obsolete |= frame->batch > 0;
		if (frame->reset)
			last_reset = frame;
	}
	for (struct queued_frame *frame = queue->head; frame && frame != last_reset;
	     frame = frame->next)
		frame->obsolete |= frame->type == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS;
	remove_obsolete(queue);
}

void frame_queue_rewind(struct frame_queue *queue)
{
	/* An order's number means something only on the connection that brought it. */
	for (struct queued_frame *frame = queue->head; frame; frame = frame->next)
		frame->obsolete |= frame->type == KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE;
	/* The next daemon may be of another release. */
	for (struct queued_frame *frame = queue->head; frame; frame = frame->next) {
		frame->filtered = false;
		buffer_release(&frame->replacement);
	}
	free(queue->filter);
	queue->filter = NULL;
	queue->accepted_kinds = 0;
	queue->next = queue->head;
	queue->next_offset = 0;
	remove_obsolete(queue);
}

uint64_t frame_queue_unstored_records(const struct frame_queue *queue)
{
	uint64_t records = 0;
	for (const struct queued_frame *frame = queue->head; frame; frame = frame->next)
		records += frame->obsolete ? 0 : frame->records;
	return records;
}

uint64_t frame_queue_unstored_since_ns(const struct frame_queue *queue)
{
	uint64_t since_ns = UINT64_MAX;
	for (const struct queued_frame *frame = queue->head; frame; frame = frame->next)
		if (!frame->obsolete && frame->records)
			since_ns = MIN(since_ns, frame->first_ns);
	return since_ns;
}

void frame_queue_release(struct frame_queue *queue)
{
	while (queue->head) {
		struct queued_frame *frame = queue->head;
		queue->head = frame->next;
		free_frame(frame);
	}
	free(queue->filter);
	*queue = (struct frame_queue){0};
}
