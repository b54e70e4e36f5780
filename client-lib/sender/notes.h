/* What a batch carries besides records: devices, losses, changes of state and spans. */
#pragma once

#include <stdbool.h>

#include "proto/ingest.pb-c.h"

#define NOTES_MAX 256

/* All zeros is empty. */
struct notes {
	size_t device_count;
	size_t state_count;
	size_t loss_count;
	size_t span_count;
	Kprof__Versions *versions;
	Kprof__Device *devices[NOTES_MAX];
	Kprof__StateChange *states[NOTES_MAX];
	Kprof__Span *spans[NOTES_MAX];
	Kprof__Loss *loss_list[NOTES_MAX];
	Kprof__Loss losses[NOTES_MAX];
};

/* A deep copy, for protobuf_c_message_free_unpacked. NULL: out of memory. */
void *notes_copy_message(const ProtobufCMessage *message);

bool notes_empty(const struct notes *notes);
/* There must be room for another device. */
int notes_add_device(struct notes *notes, const Kprof__Device *device);
/* Likewise. to_ns is 0 while it is open. */
int notes_add_span(struct notes *notes, uint32_t number, uint64_t from_ns, uint64_t to_ns);
/* With no room, this one replaces the last. */
int notes_add_state(struct notes *notes, Kprof__TracingState state, uint64_t time_ns,
		    const char *reason);
/* Never fails: losses close in time are added up, and with no room so are all later ones. */
void notes_add_loss(struct notes *notes, Kprof__LossCause cause, uint64_t count, uint64_t time_ns);
/* The batch borrows from the notes. */
void notes_attach(struct notes *notes, Kprof__Batch *batch);
void notes_clear(struct notes *notes);
