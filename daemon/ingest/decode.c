/*
 * Checks a client's batch, removes records with impossible times, and gives the batch its own copy
 * of the names and shapes that it uses.
 */
#include "daemon/ingest/decode.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/text.h"
#include "proto/wire/packing.h"
#include "proto/wire/shared_counts.h"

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

static void free_column_data(Kprof__Column *column)
{
	free(column->data.data);
	column->data = (ProtobufCBinaryData){0};
}

static int unpack_records(Kprof__Batch *message, struct records *records, struct failure *failure)
{
	int rc = packing_unpack(message, records);
	if (rc == -E2BIG)
		return failure_set(
			failure, rc,
			"a batch has more than %u records, or a metric's name is too long",
			LIMIT_BATCH_RECORDS);
	if (rc == -EBADMSG)
		return failure_set(failure, rc, "a batch's columns do not fit its count");
	for (size_t i = 0; rc == 0 && i < records->metric_count; i++)
		rc = decode_text(&records->metrics[i].name, "a metric's name", failure);
	for (size_t i = 0; i < message->n_columns; i++)
		free_column_data(message->columns[i]);
	for (size_t i = 0; i < message->n_metrics; i++)
		free_column_data(message->metrics[i]->values);
	return rc;
}

static int check_references(const struct dictionary *dictionary, const struct records *records,
			    struct failure *failure)
{
	if (!records_all_below(records, COLUMN_SHAPE, dictionary->shape_count, false))
		return failure_set(failure, -EBADMSG,
				   "a record refers to a shape that is not defined");
	if (!records_all_below(records, COLUMN_DEVICE, LIMIT_DEVICES, true))
		return failure_set(failure, -E2BIG, "a device's ordinal is not below %u",
				   LIMIT_DEVICES);
	return 0;
}

static void remove_invalid_records(struct batch *batch)
{
	struct records *records = &batch->block.records;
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

/*
 * These map the connection's numbers to the block's. An entry is the block's number plus 1, or 0 if
 * the block does not use it yet.
 */
struct renumbering {
	uint32_t *names;
	uint32_t *shapes;
};

static void copy_shape(const struct dictionary *dictionary, uint64_t number,
		       const struct renumbering *renumbering, struct batch *batch)
{
	struct block *block = &batch->block;
	struct block_shape shape = dictionary->shapes[number];
	if (!renumbering->names[shape.name]) {
		struct batch_name *name = dictionary->names[shape.name];
		name->references++;
		batch->names[block->name_count] = name;
		block->names[block->name_count++] = (struct block_name){.kind = name->kind};
		renumbering->names[shape.name] = (uint32_t)block->name_count;
	}
	shape.name = renumbering->names[shape.name] - 1;
	block->shapes[block->shape_count++] = shape;
	renumbering->shapes[number] = (uint32_t)block->shape_count;
}

static int copy_used_definitions(const struct dictionary *dictionary, struct batch *batch)
{
	struct block *block = &batch->block;
	size_t count = block->records.count;
	size_t most_names = batch->name_room = MIN(count, dictionary->name_count);
	block->names = calloc(most_names, sizeof(*block->names));
	batch->names = calloc(most_names, sizeof(struct batch_name *));
	block->shapes = calloc(MIN(count, dictionary->shape_count), sizeof(*block->shapes));
	struct renumbering renumbering = {calloc(dictionary->name_count, sizeof(uint32_t)),
					  calloc(dictionary->shape_count, sizeof(uint32_t))};
	bool allocated = block->names && batch->names && block->shapes && renumbering.names &&
			 renumbering.shapes;
	int rc = allocated ? 0 : -ENOMEM;

	uint64_t *shapes = block->records.columns[COLUMN_SHAPE];
	for (size_t row = 0; rc == 0 && row < count; row++) {
		if (!renumbering.shapes[shapes[row]])
			copy_shape(dictionary, shapes[row], &renumbering, batch);
		shapes[row] = renumbering.shapes[shapes[row]] - 1;
	}
	free(renumbering.names);
	free(renumbering.shapes);
	/* The array is shrunk so that a waiting batch holds no more than batch_bytes says. */
	struct block_shape *used =
		rc == 0 ? reallocarray(block->shapes, block->shape_count, sizeof(*used)) : NULL;
	if (used)
		block->shapes = used;
	return rc;
}

static int check_family(const struct block *block, struct failure *failure)
{
	for (size_t i = 0; i < block->name_count; i++)
		if (kind_family(block->names[i].kind) != block_family(block))
			return failure_set(failure, -EBADMSG,
					   "a batch mixes GPU records, ranges and launch calls");
	return 0;
}

int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure)
{
	*batch = (struct batch){.notes = message};
	struct records *records = &batch->block.records;
	int rc = check_notes(message, failure);
	if (rc == 0)
		rc = unpack_records(message, records, failure);
	if (rc == 0)
		rc = check_references(dictionary, records, failure);
	if (rc == 0 && !records_all_times_valid(records))
		remove_invalid_records(batch);
	if (rc == 0 && records->count)
		rc = copy_used_definitions(dictionary, batch);
	if (rc == 0)
		rc = check_family(&batch->block, failure);
	return failure_from_code(failure, rc);
}

void batch_release(struct batch *batch)
{
	for (size_t i = 0; i < batch->block.name_count; i++)
		batch_name_unreference(batch->names[i]);
	free(batch->names);
	block_release(&batch->block);
	*batch = (struct batch){0};
}

size_t batch_bytes(const struct batch *batch)
{
	const struct block *block = &batch->block;
	size_t columns = block->records.metric_count;
	for (int column = 0; column < COLUMN_COUNT; column++)
		columns += block->records.columns[column] != NULL;
	size_t bytes = block->records.capacity * columns * sizeof(uint64_t) +
		       block->shape_count * sizeof(struct block_shape) +
		       batch->name_room * (sizeof(struct block_name) + sizeof(struct batch_name *));
	for (size_t i = 0; i < block->name_count; i++)
		if (batch->names[i]->references == 2)
			bytes += batch_name_bytes(batch->names[i]);
	return bytes;
}
