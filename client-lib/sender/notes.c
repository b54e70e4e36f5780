/* Collects notes between batches, and turns them into the messages of the next one. */
#include "client-lib/sender/notes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "proto/wire/gap_reasons.h"
#include "proto/wire/message_copy.h"

_Static_assert(NOTES_MAX <= LIMIT_BATCH_NOTES, "the notes fit one batch");
_Static_assert(STATE_LOG_MAX + NOTES_MAX_ADDED_STATES <= LIMIT_BATCH_NOTES, "so do the states");

bool notes_empty(const struct notes *notes)
{
	return !notes->versions && !notes->device_count && !notes->states.count &&
	       !notes->losses.count && !notes->span_count && !notes->step_mark_count &&
	       !notes->communicator_count;
}

int notes_add_device(struct notes *notes, const Kprof__Device *device)
{
	Kprof__Device *copy = message_copy(&device->base);
	if (!copy)
		return -ENOMEM;
	notes->devices[notes->device_count++] = copy;
	return 0;
}

int notes_set_communicator(struct notes *notes, const Kprof__Communicator *communicator)
{
	Kprof__Communicator *copy = message_copy(&communicator->base);
	if (!copy)
		return -ENOMEM;
	size_t place = 0;
	while (place < notes->communicator_count && notes->communicators[place]->id != copy->id)
		place++;
	if (place < notes->communicator_count)
		kprof__communicator__free_unpacked(notes->communicators[place], NULL);
	else
		notes->communicator_count++;
	notes->communicators[place] = copy;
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

/* A gap covers the times of losses that do not fit a minute. */
struct loss_gaps {
	size_t count;
	struct loss_gap {
		uint64_t first_ns;
		uint64_t last_ns;
	} items[NOTES_MAX_LOSS_GAPS];
};

static bool add_loss_gap(struct loss_gaps *gaps, const struct lost_records *lost)
{
	struct loss_gap *last = gaps->count ? &gaps->items[gaps->count - 1] : NULL;
	if (last && lost->first_ns / MINUTE_NS <= last->last_ns / MINUTE_NS + 1) {
		last->first_ns = MIN(last->first_ns, lost->first_ns);
		last->last_ns = MAX(last->last_ns, lost->last_ns);
		return true;
	}
	if (gaps->count == NOTES_MAX_LOSS_GAPS)
		return false;
	gaps->items[gaps->count++] = (struct loss_gap){lost->first_ns, lost->last_ns};
	return true;
}

/* Returns how many of the earliest losses one batch can take, and finds the gaps that they need. */
static size_t choose_losses(const struct notes *notes, struct loss_gaps *gaps)
{
	const struct lost_records *entries = loss_ledger_entries(&notes->losses);
	size_t count = 0;
	gaps->count = 0;
	while (count < MIN(notes->losses.count, NOTES_MAX) &&
	       (lost_records_fit_a_minute(&entries[count]) || add_loss_gap(gaps, &entries[count])))
		count++;
	return count;
}

bool notes_fit_one_batch(const struct notes *notes)
{
	struct loss_gaps gaps;
	return choose_losses(notes, &gaps) == notes->losses.count;
}

static void attach_state(struct notes *notes, Kprof__Batch *batch, Kprof__TracingState state,
			 uint64_t time_ns, const char *reason)
{
	Kprof__StateChange *change = &notes->added_states[batch->n_states - notes->states.count];
	kprof__state_change__init(change);
	change->state = state;
	change->time_ns = time_ns;
	change->reason = reason && *reason ? (char *)reason : NULL;
	batch->states[batch->n_states++] = change;
}

/*
 * A count has one time, so a gap marks all other times that lack those records. It is sent as two
 * changes of state, which every release of the daemon stores. Since any change ends the present
 * state, that is first taken back by ending it where it began, and is sent again afterwards.
 */
static void attach_loss_gaps(struct notes *notes, Kprof__Batch *batch, const struct loss_gaps *gaps)
{
	const Kprof__TracingState tracing = KPROF__TRACING_STATE__STATE_TRACING;
	const struct state_log *present = &notes->states;
	if (present->state != tracing)
		attach_state(notes, batch, tracing, present->since_ns, NULL);
	for (size_t i = 0; i < gaps->count; i++) {
		attach_state(notes, batch, KPROF__TRACING_STATE__STATE_PARTIAL,
			     gaps->items[i].first_ns, GAP_REASON_MERGED_LOSSES);
		attach_state(notes, batch, tracing, MIN(gaps->items[i].last_ns + 1, LIMIT_TIME_NS),
			     NULL);
	}
	if (present->state != tracing)
		attach_state(notes, batch, present->state, present->since_ns, present->reason);
}

void notes_attach(struct notes *notes, Kprof__Batch *batch)
{
	batch->versions = notes->versions;
	batch->n_devices = notes->device_count;
	batch->devices = notes->devices;
	batch->n_spans = notes->span_count;
	batch->spans = notes->spans;
	batch->n_step_marks = notes->step_mark_count;
	batch->step_marks = notes->step_marks;
	batch->n_communicators = notes->communicator_count;
	batch->communicators = notes->communicators;
	batch->has_shares_counts = batch->shares_counts = notes->communicator_count != 0;
	batch->n_states = notes->states.count;
	batch->states = notes->state_list;
	for (size_t i = 0; i < batch->n_states; i++)
		batch->states[i] = notes->states.changes[i];

	struct loss_gaps gaps;
	batch->n_losses = notes->attached_losses = choose_losses(notes, &gaps);
	batch->losses = notes->loss_list;
	const struct lost_records *entries = loss_ledger_entries(&notes->losses);
	for (size_t i = 0; i < batch->n_losses; i++) {
		Kprof__Loss *loss = batch->losses[i] = &notes->loss_messages[i];
		kprof__loss__init(loss);
		loss->cause = entries[i].cause;
		loss->count = entries[i].count;
		loss->time_ns = entries[i].first_ns;
	}
	if (gaps.count)
		attach_loss_gaps(notes, batch, &gaps);
}

void notes_remove_attached(struct notes *notes)
{
	kprof__versions__free_unpacked(notes->versions, NULL);
	notes->versions = NULL;
	while (notes->device_count)
		kprof__device__free_unpacked(notes->devices[--notes->device_count], NULL);
	while (notes->span_count)
		free(notes->spans[--notes->span_count]);
	notes->step_mark_count = 0;
	while (notes->communicator_count)
		kprof__communicator__free_unpacked(
			notes->communicators[--notes->communicator_count], NULL);
	state_log_clear(&notes->states);
	loss_ledger_remove(&notes->losses, notes->attached_losses);
	notes->attached_losses = 0;
}

void notes_clear(struct notes *notes)
{
	notes->attached_losses = notes->losses.count;
	notes_remove_attached(notes);
}
