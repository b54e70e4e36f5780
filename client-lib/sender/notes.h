/* Notes are what a batch carries besides records: devices, losses, changes of state and spans. */
#pragma once

#include <stdbool.h>

#include "client-lib/sender/loss_ledger.h"
#include "client-lib/sender/state_log.h"

#define NOTES_MAX 256
/* One batch has at most this many gaps for losses that do not fit a minute. */
#define NOTES_MAX_LOSS_GAPS 16
/* Each of those begins and ends, and around them the present state ends and begins again. */
#define NOTES_MAX_ADDED_STATES (2 * NOTES_MAX_LOSS_GAPS + 2)

/* A zeroed struct holds no notes. */
struct notes {
	size_t device_count;
	size_t span_count;
	size_t step_mark_count;
	uint64_t step_marks[NOTES_MAX];
	size_t communicator_count;
	Kprof__Communicator *communicators[NOTES_MAX];
	Kprof__Versions *versions;
	Kprof__Device *devices[NOTES_MAX];
	Kprof__Span *spans[NOTES_MAX];
	struct state_log states;
	struct loss_ledger losses;

	/* A batch points into the rest after notes_attach. */
	size_t attached_losses;
	Kprof__Loss *loss_list[NOTES_MAX];
	Kprof__Loss loss_messages[NOTES_MAX];
	Kprof__StateChange *state_list[STATE_LOG_MAX + NOTES_MAX_ADDED_STATES];
	Kprof__StateChange added_states[NOTES_MAX_ADDED_STATES];
};

bool notes_empty(const struct notes *notes);
/* Copies the device. The notes must hold fewer than NOTES_MAX devices. */
int notes_add_device(struct notes *notes, const Kprof__Device *device);
/*
 * Adds a span, whose to_ns is 0 while it is open. The notes must hold fewer than NOTES_MAX spans.
 */
int notes_add_span(struct notes *notes, uint32_t number, uint64_t from_ns, uint64_t to_ns);
/*
 * Copies the communicator, in place of any with its id. The notes must hold fewer than NOTES_MAX
 * communicators.
 */
int notes_set_communicator(struct notes *notes, const Kprof__Communicator *communicator);
/* Returns whether one batch can take all the losses. */
bool notes_fit_one_batch(const struct notes *notes);
/* Points the batch at all the notes, but of the losses only at the earliest that it can take. */
void notes_attach(struct notes *notes, Kprof__Batch *batch);
/* Removes the notes that notes_attach gave to a batch, once that batch is queued. */
void notes_remove_attached(struct notes *notes);
void notes_clear(struct notes *notes);
