/* Fills one open batch for each family of records, and seals batches into the frame queue. */
#include "client-lib/sender/sender.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client-lib/sender/delivery.h"
#include "client-lib/sender/notes.h"
#include "proto/util/clock.h"
#include "proto/wire/message_copy.h"
#include "proto/wire/packing.h"

#define WAIT_STEP_MS 20
/* A record takes at most this much of a batch. */
#define RECORD_BYTES (COLUMN_COUNT * sizeof(uint64_t))

struct sender {
	struct sender_options options;
	struct delivery delivery;
	struct dictionary dictionary;
	struct records open[FAMILY_COUNT];
	struct notes notes;
	struct packed_columns packed;
	uint64_t sealed_batch;
	/* This is the last batch that asked for a commit. */
	uint64_t flushed_batch;
	uint64_t gpu_records;
	bool said_goodbye;
};

/* A batch is small enough that it does not overrun a small queue by much. */
static size_t batch_capacity(size_t max_queued_bytes)
{
	size_t records = max_queued_bytes / RECORD_BYTES + 1;
	return records < LIMIT_BATCH_RECORDS ? records : LIMIT_BATCH_RECORDS;
}

int sender_new(const struct sender_options *options, const Kprof__Hello *hello, struct sender **out)
{
	struct sender *sender = calloc(1, sizeof(*sender));
	if (!sender)
		return -ENOMEM;
	sender->options = *options;
	sender->options.dir = sender->delivery.dir = strdup(options->dir);
	for (int family = 0; family < FAMILY_COUNT; family++)
		sender->open[family].capacity = options->blocking
							? LIMIT_BATCH_RECORDS
							: batch_capacity(options->max_queued_bytes);

	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_HELLO;
	message.hello = (Kprof__Hello *)hello;
	int rc =
		sender->delivery.dir ? frame_queue_add(&sender->delivery.queue, &message) : -ENOMEM;
	if (rc < 0) {
		sender_free(sender);
		return rc;
	}
	*out = sender;
	return 0;
}

/* Frees what only new batches would need. */
static void release_workspace(struct sender *sender)
{
	dictionary_reset(&sender->dictionary);
	for (int family = 0; family < FAMILY_COUNT; family++)
		records_release(&sender->open[family]);
	notes_clear(&sender->notes);
	packing_release(&sender->packed);
}

void sender_free(struct sender *sender)
{
	if (!sender)
		return;
	delivery_release(&sender->delivery);
	release_workspace(sender);
	free(sender);
}

static bool has_room(const struct sender *sender)
{
	const struct frame_queue *queue = &sender->delivery.queue;
	return queue->queued_bytes < sender->options.max_queued_bytes ||
	       queue->stored_batch >= sender->sealed_batch;
}

static bool is_stored(const struct sender *sender)
{
	return sender->delivery.queue.stored_batch >= sender->sealed_batch;
}

static bool is_welcomed_or_unreachable(const struct sender *sender)
{
	return sender->delivery.welcome || sender->delivery.absent;
}

static int wait_until(struct sender *sender, bool (*reached)(const struct sender *))
{
	struct delivery *delivery = &sender->delivery;
	delivery->progress_ns = clock_steady_ns();
	int rc = delivery_poll(delivery, 0);
	while (rc == 0 && !reached(sender)) {
		uint64_t waited_ns = clock_steady_ns() - delivery->progress_ns;
		if (waited_ns > sender->options.patience_ms * MILLISECOND_NS)
			return -ETIMEDOUT;
		rc = delivery_poll(delivery, WAIT_STEP_MS);
	}
	return rc;
}

static int seal_batch(struct sender *sender, struct records *records, enum seal seal)
{
	Kprof__Batch batch = KPROF__BATCH__INIT;
	batch.number = sender->sealed_batch + 1;
	batch.has_flush = batch.flush = seal == SEAL_FLUSH;
	batch.has_goodbye = batch.goodbye = seal == SEAL_GOODBYE;
	notes_attach(&sender->notes, &batch);
	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_BATCH;
	message.batch = &batch;

	int rc = dictionary_send(&sender->dictionary, &sender->delivery.queue);
	if (rc == 0)
		rc = packing_pack(records, &sender->packed, &batch);
	if (rc == 0)
		rc = frame_queue_add(&sender->delivery.queue, &message);
	if (rc < 0)
		return rc;

	sender->gpu_records += records == &sender->open[FAMILY_GPU] ? records->count : 0;
	records->count = 0;
	/* Otherwise every later batch would carry these metrics' columns. */
	if (records->metric_count)
		records_release(records);
	notes_remove_attached(&sender->notes);
	sender->sealed_batch++;
	if (seal != SEAL_PLAIN)
		sender->flushed_batch = sender->sealed_batch;
	sender->said_goodbye = seal == SEAL_GOODBYE;
	if (sender->said_goodbye)
		release_workspace(sender);
	return sender->options.blocking ? wait_until(sender, has_room) : 0;
}

/*
 * Returns whether notes may have a batch to themselves. They take bounded memory where they are, so
 * they wait for room, unless this is the last chance or a flush can still succeed.
 */
static bool may_queue_notes(const struct sender *sender, enum seal seal)
{
	return has_room(sender) || seal == SEAL_GOODBYE ||
	       (seal == SEAL_FLUSH && !sender->delivery.absent);
}

/* Returns whether the last batch of a seal is worth sending although it has no records. */
static bool needs_empty_batch(const struct sender *sender, enum seal seal)
{
	if (seal == SEAL_GOODBYE)
		return true;
	if (!notes_empty(&sender->notes) && may_queue_notes(sender, seal))
		return true;
	return seal == SEAL_FLUSH && sender->flushed_batch < sender->sealed_batch;
}

int sender_seal(struct sender *sender, enum seal seal)
{
	if (sender->said_goodbye)
		return 0;
	int last = FAMILY_COUNT - 1;
	while (last > 0 && !sender->open[last].count)
		last--;

	int rc = 0;
	for (int family = 0; rc == 0 && family < last; family++)
		if (sender->open[family].count)
			rc = seal_batch(sender, &sender->open[family], SEAL_PLAIN);
	while (rc == 0 && !notes_fit_one_batch(&sender->notes) && may_queue_notes(sender, seal))
		rc = seal_batch(sender, &sender->open[last], SEAL_PLAIN);
	if (rc == 0 && (sender->open[last].count || needs_empty_batch(sender, seal)))
		rc = seal_batch(sender, &sender->open[last], seal);
	return rc;
}

static int intern(struct sender *sender, struct name *name, const struct shape *shape)
{
	int number = dictionary_intern(&sender->dictionary, name, shape);
	if (number != -ENOSPC)
		return number;
	/* The open batches refer to the old numbers. */
	int rc = sender_seal(sender, SEAL_PLAIN);
	if (rc < 0)
		return rc;
	dictionary_reset(&sender->dictionary);
	return dictionary_intern(&sender->dictionary, name, shape);
}

static int append_row(struct records *records, uint64_t number, const uint64_t values[COLUMN_COUNT])
{
	size_t row = records->count;
#pragma GCC unroll 16
	for (int column = 0; column < COLUMN_COUNT; column++) {
		uint64_t value = column == COLUMN_SHAPE ? number : values[column];
		if (!records->columns[column]) {
			if (value == VALUE_UNKNOWN)
				continue;
			if (!records_column(records, column))
				return -ENOMEM;
		}
		records->columns[column][row] = value;
	}
	records->count = row + 1;
	return 0;
}

/* Sets the next row's metrics. Returns -E2BIG if the batch has too many other metrics. */
static int put_metrics(struct records *records, const struct kprof_metric *metrics, size_t count)
{
	for (size_t i = 0; i < records->metric_count; i++)
		records->metrics[i].values[records->count] = VALUE_UNKNOWN;
	for (size_t i = 0; i < count; i++) {
		uint64_t *column;
		int rc = records_metric(records, metrics[i].name, &column);
		if (rc < 0)
			return rc;
		memcpy(&column[records->count], &metrics[i].value, sizeof(*column));
	}
	return 0;
}

static int add_record(struct sender *sender, struct name *name, const struct shape *shape,
		      const uint64_t values[COLUMN_COUNT], const struct kprof_metric *metrics,
		      size_t metric_count)
{
	if (!sender->options.blocking && !has_room(sender))
		return -ENOBUFS;
	struct records *records = &sender->open[kind_family(name->kind)];
	if (records->count == records->capacity) {
		int rc = seal_batch(sender, records, SEAL_PLAIN);
		if (rc < 0)
			return rc;
	}
	int number = intern(sender, name, shape);
	if (number < 0)
		return number;
	bool measured = metric_count || records->metric_count;
	int rc = measured ? put_metrics(records, metrics, metric_count) : 0;
	if (rc == -E2BIG && (rc = seal_batch(sender, records, SEAL_PLAIN)) == 0)
		rc = put_metrics(records, metrics, metric_count);
	return rc < 0 ? rc : append_row(records, (uint64_t)number, values);
}

static bool within_limits(const struct name *name, uint64_t device)
{
	if (device >= LIMIT_DEVICES && device != VALUE_UNKNOWN)
		return false;
	return name->generation ||
	       (name->length <= LIMIT_NAME_BYTES &&
		(!name->category || strlen(name->category) <= LIMIT_TEXT_BYTES));
}

int sender_add(struct sender *sender, struct name *name, const struct shape *shape,
	       const uint64_t values[COLUMN_COUNT])
{
	return sender_add_measured(sender, name, shape, values, NULL, 0);
}

int sender_add_measured(struct sender *sender, struct name *name, const struct shape *shape,
			const uint64_t values[COLUMN_COUNT], const struct kprof_metric *metrics,
			size_t metric_count)
{
	uint64_t start_ns = values[COLUMN_START];
	if (!record_times_valid(start_ns, values[COLUMN_DURATION])) {
		sender_add_loss(sender, KPROF__LOSS_CAUSE__LOSS_INVALID, 1, start_ns);
		return 0;
	}
	if (!within_limits(name, values[COLUMN_DEVICE])) {
		sender_add_loss(sender, KPROF__LOSS_CAUSE__LOSS_LIMIT, 1, start_ns);
		return 0;
	}
	int rc = add_record(sender, name, shape, values, metrics, metric_count);
	if (rc == 0 || sender->options.blocking || !kind_is_in(name->kind, KINDS_TRACED))
		return rc;
	sender_add_loss(sender, KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL, 1, start_ns);
	return 0;
}

struct sender_fast_path sender_get_fast_path(struct sender *sender)
{
	uint64_t generation = sender->dictionary.generation;
	return (struct sender_fast_path){generation && has_room(sender) ? generation : UINT64_MAX,
					 sender->open};
}

void sender_number(struct sender *sender, struct name *name, const struct shape *shape,
		   struct shape_number *number)
{
	/* A full batch is sealed first, so that the definitions go where sender_add puts them. */
	const struct records *open = &sender->open[kind_family(name->kind)];
	if (open->count == open->capacity || !has_room(sender) ||
	    !within_limits(name, VALUE_UNKNOWN))
		return;
	int value = dictionary_intern(&sender->dictionary, name, shape);
	if (value >= 0)
		*number = (struct shape_number){sender->dictionary.generation, (uint64_t)value};
}

void sender_add_loss(struct sender *sender, Kprof__LossCause cause, uint64_t count,
		     uint64_t time_ns)
{
	if (time_ns > LIMIT_TIME_NS)
		time_ns = clock_wall_ns();
	sender_add_lost_records(sender, (struct lost_records){cause, count, time_ns, time_ns});
}

void sender_add_lost_records(struct sender *sender, struct lost_records lost)
{
	if (lost.count)
		loss_ledger_add(&sender->notes.losses, lost);
}

static int make_room_for_note(struct sender *sender, size_t count)
{
	if (count < NOTES_MAX)
		return 0;
	return has_room(sender) ? sender_seal(sender, SEAL_PLAIN) : -ENOBUFS;
}

int sender_add_device(struct sender *sender, const Kprof__Device *device)
{
	int rc = make_room_for_note(sender, sender->notes.device_count);
	return rc < 0 ? rc : notes_add_device(&sender->notes, device);
}

int sender_set_versions(struct sender *sender, const Kprof__Versions *versions)
{
	Kprof__Versions *copy = message_copy(&versions->base);
	if (!copy)
		return -ENOMEM;
	kprof__versions__free_unpacked(sender->notes.versions, NULL);
	sender->notes.versions = copy;
	return 0;
}

int sender_add_span(struct sender *sender, uint32_t number, uint64_t from_ns, uint64_t to_ns)
{
	int rc = make_room_for_note(sender, sender->notes.span_count);
	return rc < 0 ? rc : notes_add_span(&sender->notes, number, from_ns, to_ns);
}

int sender_add_step_mark(struct sender *sender, uint64_t time_ns)
{
	struct notes *notes = &sender->notes;
	int rc = make_room_for_note(sender, notes->step_mark_count);
	if (rc == 0)
		notes->step_marks[notes->step_mark_count++] = time_ns;
	return rc;
}

int sender_set_communicator(struct sender *sender, const Kprof__Communicator *communicator)
{
	int rc = make_room_for_note(sender, sender->notes.communicator_count);
	return rc < 0 ? rc : notes_set_communicator(&sender->notes, communicator);
}

struct shared_counts *sender_take_shared_counts(struct sender *sender)
{
	struct shared_counts *shared = sender->delivery.shared_counts;
	sender->delivery.shared_counts = NULL;
	return shared;
}

int sender_add_state(struct sender *sender, Kprof__TracingState state, uint64_t time_ns,
		     const char *reason)
{
	if (sender->notes.states.count == STATE_LOG_MAX && has_room(sender)) {
		int rc = sender_seal(sender, SEAL_PLAIN);
		if (rc < 0)
			return rc;
	}
	return state_log_add(&sender->notes.states, state, time_ns, reason);
}

int sender_poll(struct sender *sender, int timeout_ms)
{
	return delivery_poll(&sender->delivery, timeout_ms);
}

void sender_reconnect_now(struct sender *sender)
{
	sender->delivery.next_connect_ns = 0;
}

int sender_wait_welcome(struct sender *sender, struct sender_welcome *welcome)
{
	int rc = wait_until(sender, is_welcomed_or_unreachable);
	if (rc < 0 || !sender->delivery.welcome)
		return rc < 0 ? rc : sender->delivery.failure;
	const Kprof__Welcome *message = sender->delivery.welcome->welcome;
	*welcome = (struct sender_welcome){
		.stored_batch = message->stored_batch,
		.finished = message->finished,
		.by_content = message->by_content,
		.rank = message->has_rank ? message->rank : VALUE_UNKNOWN,
		.job = message->job,
	};
	return 0;
}

int sender_wait_stored(struct sender *sender)
{
	int rc = wait_until(sender, is_stored);
	return is_stored(sender) ? 0 : rc;
}

const char *sender_error(const struct sender *sender)
{
	return *sender->delivery.error ? sender->delivery.error : NULL;
}

struct sender_progress sender_progress(const struct sender *sender)
{
	const struct delivery *delivery = &sender->delivery;
	return (struct sender_progress){
		.connected = delivery->socket.open,
		.absent = delivery->absent,
		.writing = delivery->socket.open && delivery->queue.next,
		.gpu_records = sender->gpu_records,
		.sealed_batch = sender->sealed_batch,
		.stored_batch = delivery->queue.stored_batch,
		.queued_bytes = delivery->queue.queued_bytes,
	};
}

uint64_t sender_unstored_records(const struct sender *sender)
{
	uint64_t records = frame_queue_unstored_records(&sender->delivery.queue);
	for (int family = 0; family < FAMILY_COUNT; family++)
		records += sender->open[family].count;
	for (size_t i = 0; i < sender->notes.losses.count; i++)
		records += loss_ledger_entries(&sender->notes.losses)[i].count;
	return records;
}

uint64_t sender_unstored_since_ns(const struct sender *sender)
{
	uint64_t since_ns = frame_queue_unstored_since_ns(&sender->delivery.queue);
	for (int family = 0; family < FAMILY_COUNT; family++)
		for (size_t i = 0; i < sender->open[family].count; i++)
			since_ns = MIN(since_ns, sender->open[family].columns[COLUMN_START][i]);
	for (size_t i = 0; i < sender->notes.losses.count; i++)
		since_ns = MIN(since_ns, loss_ledger_entries(&sender->notes.losses)[i].first_ns);
	return since_ns;
}

void sender_take_verdict(struct sender *sender, bool *excluded)
{
	if (sender->delivery.has_verdict)
		*excluded = sender->delivery.excluded;
	sender->delivery.has_verdict = false;
}

bool sender_next_order(struct sender *sender, struct order *order)
{
	struct delivery *delivery = &sender->delivery;
	if (!delivery->order_count)
		return false;
	*order = delivery->orders[0];
	memmove(delivery->orders, delivery->orders + 1, --delivery->order_count * sizeof(*order));
	return true;
}

int sender_answer_order(struct sender *sender, const Kprof__OrderDone *done)
{
	Kprof__FromSource message = KPROF__FROM_SOURCE__INIT;
	message.message_case = KPROF__FROM_SOURCE__MESSAGE_ORDER_DONE;
	message.order_done = (Kprof__OrderDone *)done;
	return frame_queue_add(&sender->delivery.queue, &message);
}

void sender_disown(struct sender *sender)
{
	guarded_socket_close(&sender->delivery.socket);
}
