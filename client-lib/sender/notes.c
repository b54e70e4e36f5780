#include "client-lib/sender/notes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/clock.h"
#include "proto/records.h"

_Static_assert(NOTES_MAX <= LIMIT_BATCH_NOTES, "the notes fit one batch");

void *notes_copy_message(const ProtobufCMessage *message)
{
	size_t bytes = protobuf_c_message_get_packed_size(message);
	uint8_t *packed = malloc(bytes + 1);
	if (!packed)
		return NULL;
	protobuf_c_message_pack(message, packed);
	void *copy = protobuf_c_message_unpack(message->descriptor, NULL, bytes, packed);
	free(packed);
	return copy;
}

bool notes_empty(const struct notes *notes)
{
	return !notes->versions && !notes->device_count && !notes->state_count &&
	       !notes->loss_count && !notes->span_count;
}

int notes_add_device(struct notes *notes, const Kprof__Device *device)
{
	Kprof__Device *copy = notes_copy_message(&device->base);
	if (!copy)
		return -ENOMEM;
	notes->devices[notes->device_count++] = copy;
	return 0;
}

int notes_add_span(struct notes *notes, uint32_t number, uint64_t from_ns, uint64_t to_ns)
{
	Kprof__Span *span = malloc(sizeof(*span));
	if (!span)
		return -ENOMEM;
	kprof__span__init(span);
	span->number = number;
	span->from_ns = from_ns;
	span->has_to_ns = to_ns != 0;
	span->to_ns = to_ns;
	notes->spans[notes->span_count++] = span;
	return 0;
}

int notes_add_state(struct notes *notes, Kprof__TracingState state, uint64_t time_ns,
		    const char *reason)
{
	char text[LIMIT_TEXT_BYTES + 1];
	snprintf(text, sizeof(text), "%s", reason ? reason : "");
	Kprof__StateChange change = KPROF__STATE_CHANGE__INIT;
	change.state = state;
	change.time_ns = time_ns;
	change.reason = *text ? text : NULL;
	Kprof__StateChange *copy = notes_copy_message(&change.base);
	if (!copy)
		return -ENOMEM;
	if (notes->state_count == NOTES_MAX)
		kprof__state_change__free_unpacked(notes->states[--notes->state_count], NULL);
	notes->states[notes->state_count++] = copy;
	return 0;
}

static Kprof__Loss *latest_loss(struct notes *notes, Kprof__LossCause cause)
{
	for (size_t i = notes->loss_count; i-- > 0;)
		if (notes->losses[i].cause == cause)
			return &notes->losses[i];
	return NULL;
}

void notes_add_loss(struct notes *notes, Kprof__LossCause cause, uint64_t count, uint64_t time_ns)
{
	Kprof__Loss *loss = latest_loss(notes, cause);
	/* The last places are kept for causes that have no entry yet. */
	bool room = notes->loss_count < NOTES_MAX - LOSS_CAUSE_COUNT;
	if (!loss || (room && time_ns / SECOND_NS != loss->time_ns / SECOND_NS)) {
		loss = &notes->losses[notes->loss_count];
		notes->loss_list[notes->loss_count++] = loss;
		kprof__loss__init(loss);
		loss->cause = cause;
		loss->time_ns = time_ns;
	}
	loss->count += count;
}

void notes_attach(struct notes *notes, Kprof__Batch *batch)
{
	batch->versions = notes->versions;
	batch->n_devices = notes->device_count;
	batch->devices = notes->devices;
	batch->n_states = notes->state_count;
	batch->states = notes->states;
	batch->n_spans = notes->span_count;
	batch->spans = notes->spans;
	batch->n_losses = notes->loss_count;
	batch->losses = notes->loss_list;
}

void notes_clear(struct notes *notes)
{
	kprof__versions__free_unpacked(notes->versions, NULL);
	notes->versions = NULL;
	while (notes->device_count)
		kprof__device__free_unpacked(notes->devices[--notes->device_count], NULL);
	while (notes->state_count)
		kprof__state_change__free_unpacked(notes->states[--notes->state_count], NULL);
	while (notes->span_count)
		free(notes->spans[--notes->span_count]);
	notes->loss_count = 0;
}
