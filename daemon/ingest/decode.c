/* Checks a client's batch, and removes records with impossible times. */
#include "daemon/ingest/decode.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/text.h"
#include "proto/wire/packing.h"
#include "proto/wire/shared_counts.h"

/* So many values of a column stay in the processor's first cache while they are checked. */
#define ROWS_AT_ONCE 512

int decode_text(char **text, const char *what, struct failure *failure)
{
	if (!*text)
		return 0;
	size_t length = strlen(*text);
	if (length > LIMIT_TEXT_BYTES)
		return failure_set(failure, -E2BIG, "%s is longer than %u bytes", what,
				   LIMIT_TEXT_BYTES);
	char *valid = text_from_bytes(*text, length);
	if (!valid)
		return failure_from_code(failure, -ENOMEM);
	free(*text);
	*text = valid;
	return 0;
}

/* What a newer client adds is not stored. */
static void drop_unknown_fields(ProtobufCMessage *message)
{
	while (message && message->n_unknown_fields)
		free(message->unknown_fields[--message->n_unknown_fields].data);
}

static void check_device(Kprof__Device *device, struct failure *failure)
{
	if (device->ordinal >= LIMIT_DEVICES)
		failure_set(failure, -E2BIG, "a device's ordinal is not below %u", LIMIT_DEVICES);
	decode_text(&device->uuid, "a device's UUID", failure);
	decode_text(&device->name, "a device's name", failure);
	drop_unknown_fields(&device->base);
	drop_unknown_fields((ProtobufCMessage *)device->limits);
}

static void check_versions(Kprof__Versions *versions, struct failure *failure)
{
	decode_text(&versions->driver_release, "the driver's release", failure);
	decode_text(&versions->unshared_reason, "the reason for not sharing CUPTI", failure);
	drop_unknown_fields(&versions->base);
}

static void check_time(uint64_t time_ns, struct failure *failure)
{
	if (time_ns > LIMIT_TIME_NS)
		failure_set(failure, -EBADMSG,
			    "a loss, a state or a span has a time after the year 2255");
}

static void check_known(bool known, const char *what, struct failure *failure)
{
	if (!known)
		failure_set(failure, -EBADMSG, "a batch has %s that this daemon does not know",
			    what);
}

static void check_communicators(Kprof__Batch *batch, struct failure *failure)
{
	if (batch->n_communicators > LIMIT_COMMUNICATORS)
		failure_set(failure, -E2BIG, "a batch has more than %u communicators",
			    LIMIT_COMMUNICATORS);
	for (size_t i = 0; i < batch->n_communicators; i++) {
		Kprof__Communicator *communicator = batch->communicators[i];
		if (MAX(communicator->last_ns, communicator->last_call_ns) > LIMIT_TIME_NS)
			failure_set(failure, -EBADMSG,
				    "a communicator has a time after the year 2255");
		communicator->n_calls = MIN(communicator->n_calls, COUNTS_OPERATIONS);
		drop_unknown_fields(&communicator->base);
	}
}

static int check_notes(Kprof__Batch *batch, struct failure *failure)
{
	if (batch->number == 0 || batch->number > INT64_MAX)
		return failure_set(failure, -EBADMSG, "batches are numbered from 1 to 2^63 - 1");
	if (batch->n_devices > LIMIT_BATCH_NOTES || batch->n_losses > LIMIT_BATCH_NOTES ||
	    batch->n_states > LIMIT_BATCH_NOTES || batch->n_spans > LIMIT_BATCH_NOTES ||
	    batch->n_metrics > LIMIT_BATCH_METRICS)
		return failure_set(
			failure, -E2BIG,
			"a batch has more than %u devices, losses, states or spans, or %u metrics",
			LIMIT_BATCH_NOTES, LIMIT_BATCH_METRICS);
	if (batch->n_step_marks > LIMIT_BATCH_NOTES)
		return failure_set(failure, -E2BIG, "a batch has more than %u marks of steps",
				   LIMIT_BATCH_NOTES);
	check_communicators(batch, failure);
	if (batch->versions)
		check_versions(batch->versions, failure);
	for (size_t i = 0; i < batch->n_devices; i++)
		check_device(batch->devices[i], failure);
	for (size_t i = 0; i < batch->n_losses; i++) {
		check_known((unsigned)batch->losses[i]->cause < LOSS_CAUSE_COUNT, "a cause of loss",
			    failure);
		check_time(batch->losses[i]->time_ns, failure);
	}
	for (size_t i = 0; i < batch->n_states; i++) {
		check_known((unsigned)batch->states[i]->state <=
				    KPROF__TRACING_STATE__STATE_PARTIAL,
			    "a state", failure);
		check_time(batch->states[i]->time_ns, failure);
		decode_text(&batch->states[i]->reason, "a state's reason", failure);
	}
	for (size_t i = 0; i < batch->n_spans; i++) {
		check_time(batch->spans[i]->from_ns, failure);
		check_time(batch->spans[i]->to_ns, failure);
	}
	return failure->code;
}

static int unpack_records(const Kprof__Batch *message, unsigned wanted, struct records *records,
			  struct failure *failure)
{
	int rc = packing_unpack_some(message, wanted, records);
	if (rc == -E2BIG)
		return failure_set(
			failure, rc,
			"a batch has more than %u records, or a metric's name is too long",
			LIMIT_BATCH_RECORDS);
	if (rc == -EBADMSG)
		return failure_set(failure, rc, "a batch's columns do not fit its count");
	for (size_t i = 0; rc == 0 && i < records->metric_count; i++)
		rc = decode_text(&records->metrics[i].name, "a metric's name", failure);
	return rc;
}

/* Returns how many of a column's values can differ. */
static size_t distinct_rows(const Kprof__Batch *message, const Kprof__Column *column)
{
	return column->width ? message->count : 1;
}

static int check_devices(const Kprof__Batch *message, struct failure *failure)
{
	const Kprof__Column *column = packing_find(message, COLUMN_DEVICE);
	uint64_t devices[ROWS_AT_ONCE];
	struct records some = {.columns[COLUMN_DEVICE] = devices};
	for (size_t row = 0; column && row < distinct_rows(message, column); row += some.count) {
		some.count = MIN(distinct_rows(message, column) - row, ROWS_AT_ONCE);
		packing_read(column, row, some.count, devices);
		if (!records_all_below(&some, COLUMN_DEVICE, LIMIT_DEVICES, true))
			return failure_set(failure, -E2BIG, "a device's ordinal is not below %u",
					   LIMIT_DEVICES);
	}
	return 0;
}

/* Returns a bit for each family among the records, or 0 if one has no defined shape. */
static unsigned families_of(const struct dictionary *dictionary, const Kprof__Batch *message)
{
	const Kprof__Column *column = packing_find(message, COLUMN_SHAPE);
	const uint8_t *family_bits = dictionary->family_bits;
	uint64_t shapes[ROWS_AT_ONCE];
	struct records some = {.columns[COLUMN_SHAPE] = shapes};
	unsigned families = 0;
	for (size_t row = 0; column && row < distinct_rows(message, column); row += some.count) {
		some.count = MIN(distinct_rows(message, column) - row, ROWS_AT_ONCE);
		packing_read(column, row, some.count, shapes);
		if (!records_all_below(&some, COLUMN_SHAPE, dictionary->shape_count, false))
			return 0;
#pragma GCC unroll 4
		for (size_t i = 0; i < some.count; i++)
			families |= family_bits[shapes[i]];
	}
	return families;
}

static int check_references(const struct dictionary *dictionary, const Kprof__Batch *message,
			    struct failure *failure)
{
	unsigned families = families_of(dictionary, message);
	if (!families)
		return failure_set(failure, -EBADMSG,
				   "a record refers to a shape that is not defined");
	if (check_devices(message, failure) == 0 && families & (families - 1))
		failure_set(failure, -EBADMSG,
			    "a batch mixes GPU records, ranges and launch calls");
	return failure->code;
}

static void remove_invalid_records(struct batch *batch)
{
	struct records *records = &batch->records;
	size_t kept = 0;
	for (size_t row = 0; row < records->count; row++) {
		uint64_t start_ns = records_value(records, COLUMN_START, row);
		if (start_ns <= LIMIT_TIME_NS && start_ns > batch->invalid_ns)
			batch->invalid_ns = start_ns;
		if (!record_times_valid(start_ns, records_value(records, COLUMN_DURATION, row)))
			continue;
		if (kept != row)
			records_move_row(records, kept, row);
		kept++;
	}
	batch->invalid = records->count - kept;
	records->count = kept;
}

static void refer_to_definitions(const struct dictionary *dictionary, struct batch *batch)
{
	struct definitions *definitions = batch->definitions = dictionary->definitions;
	definitions->references++;
	batch->name_count = dictionary->name_count;
	batch->shape_count = dictionary->shape_count;
	uint64_t shape;
	packing_read(packing_find(batch->notes, COLUMN_SHAPE), 0, 1, &shape);
	uint32_t name = definitions_shape(definitions, shape)->name;
	batch->kind = definitions_name(definitions, name)->kind;
}

int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure)
{
	*batch = (struct batch){.notes = message};
	struct records metrics = {0};
	int rc = check_notes(message, failure);
	if (rc == 0)
		rc = unpack_records(message, 0, &metrics, failure);
	records_release(&metrics);
	if (rc == 0 && message->count)
		rc = check_references(dictionary, message, failure);
	if (rc == 0 && message->count)
		refer_to_definitions(dictionary, batch);
	return failure_from_code(failure, rc);
}

int batch_unpack_records(struct batch *batch)
{
	int rc = unpack_records(batch->notes, ~0U, &batch->records, &(struct failure){0});
	if (rc < 0)
		return rc;
	if (!records_all_times_valid(&batch->records))
		remove_invalid_records(batch);
	batch->extent = records_extent(&batch->records);
	return 0;
}

void batch_drop_records(struct batch *batch)
{
	records_release(&batch->records);
}

size_t batch_release(struct batch *batch)
{
	size_t freed_bytes = definitions_unreference(batch->definitions);
	records_release(&batch->records);
	*batch = (struct batch){0};
	return freed_bytes;
}

size_t batch_bytes(const struct batch *batch)
{
	const Kprof__Batch *message = batch->notes;
	size_t columns = MIN(message->n_columns, COLUMN_COUNT) + message->n_metrics;
	return message->count * columns * sizeof(uint64_t);
}
