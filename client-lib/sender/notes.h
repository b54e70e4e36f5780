/* What a batch carries besides records: devices, losses, changes of state and spans. */
#pragma once

#include <stdbool.h>

#include "client-lib/sender/loss_ledger.h"
#include "client-lib/sender/state_log.h"

#define NOTES_MAX 256
/* How many gaps one batch has for losses that do not fit a minute. */
#define NOTES_MAX_LOSS_GAPS 16
/* Each of those begins and ends, and around them the present state ends and begins again. */
#define NOTES_MAX_ADDED_STATES (2 * NOTES_MAX_LOSS_GAPS + 2)

/* All zeros is empty. */
struct notes {
	size_t device_count;
	size_t span_count;
	Kprof__Versions *versions;
	Kprof__Device *devices[NOTES_MAX];
	Kprof__Span *spans[NOTES_MAX];
	struct state_log states;
	struct loss_ledger losses;

	/* What notes_attach has lent to a batch. */
	size_t attached_losses;
	Kprof__Loss *loss_list[NOTES_MAX];
	Kprof__Loss loss_messages[NOTES_MAX];
	Kprof__StateChange *state_list[STATE_LOG_MAX + NOTES_MAX_ADDED_STATES];
	Kprof__StateChange added_states[NOTES_MAX_ADDED_STATES];
};

bool notes_empty(const struct notes *notes);
/* There must be room for another device. */
int notes_add_device(struct notes *notes, const Kprof__Device *device);
/* Likewise. to_ns is 0 while it is open. */
int notes_add_span(struct notes *notes, uint32_t number, uint64_t from_ns, uint64_t to_ns);
/* Whether one batch can take all the losses. */
bool notes_fit_one_batch(const struct notes *notes);
/* Lends the batch all the notes, but of the losses only the earliest that it can take. */
void notes_attach(struct notes *notes, Kprof__Batch *batch);
/* Removes what notes_attach has lent, once that batch is queued. */
void notes_remove_attached(struct notes *notes);
void notes_clear(struct notes *notes);
