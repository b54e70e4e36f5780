/*
 * Rewrites frames for a daemon that does not know some kind, and would close the connection on it.
 *
 * Every number stays as it is. A name of that kind becomes an empty kernel name, which the daemon
 * never stores, since no record uses it. A batch loses the records of that kind, and keeps its
 * other records, its notes and its number. Those records do not count as lost: such a daemon cannot
 * be asked about them, and a loss would mark its answers about kernels as incomplete.
 */
#include "client-lib/sender/kind_filter.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "proto/model/columns.h"
#include "proto/wire/frame.h"

unsigned kind_filter_accepted(const Kprof__Welcome *welcome)
{
	unsigned kinds = KINDS_ALWAYS_ACCEPTED;
	for (size_t i = 0; i < welcome->n_kinds; i++)
		if (welcome->kinds[i] < sizeof(kinds) * CHAR_BIT)
			kinds |= KIND_BIT(welcome->kinds[i]);
	return kinds;
}

static bool has_bit(const uint8_t *bits, size_t index)
{
	return bits[index / 8] & 1U << index % 8;
}

static void set_bit(uint8_t *bits, size_t index)
{
	bits[index / 8] |= 1U << index % 8;
}

static int filter_definitions(struct kind_filter *filter, unsigned accepted,
			      Kprof__FromSource *message, struct buffer *out)
{
	const Kprof__Definitions *definitions = message->definitions;
	if (definitions->reset)
		memset(filter, 0, sizeof(*filter));
	bool changed = false;
	for (size_t i = 0; i < definitions->n_names; i++, filter->name_count++) {
		Kprof__NameDefinition *name = definitions->names[i];
		if (accepted & KIND_BIT(name->kind))
			continue;
		set_bit(filter->refused_names, filter->name_count);
		name->kind = KPROF__KIND__KIND_KERNEL;
		name->text.len = 0;
		name->has_category = false;
		changed = true;
	}
	for (size_t i = 0; i < definitions->n_shapes; i++, filter->shape_count++)
		if (has_bit(filter->refused_names, definitions->shapes[i]->name))
			set_bit(filter->refused_shapes, filter->shape_count);
	return changed ? frame_append(out, &message->base) : 0;
}

static uint64_t value_at(const Kprof__Column *column, size_t row)
{
	uint64_t offset = 0;
	if (column->width)
		memcpy(&offset, column->data.data + row * column->width, column->width);
	return column->origin + offset;
}

/* Moves a value to an earlier row, or to its own, and ends the column after it. */
static void keep_value(Kprof__Column *column, size_t to, size_t from)
{
	size_t width = column->width;
	if (width)
		memmove(column->data.data + to * width, column->data.data + from * width, width);
	column->data.len = (to + 1) * width;
}

static int filter_batch(const struct kind_filter *filter, const Kprof__FromSource *message,
			struct buffer *out)
{
	const Kprof__Batch *batch = message->batch;
	const Kprof__Column *shapes = NULL;
	for (size_t i = 0; i < batch->n_columns; i++)
		if (batch->columns[i]->tag == COLUMN_SHAPE)
			shapes = batch->columns[i];
	if (!shapes)
		return 0;

	uint32_t kept = 0;
	for (size_t row = 0; row < batch->count; row++) {
		if (has_bit(filter->refused_shapes, value_at(shapes, row)))
			continue;
		for (size_t i = 0; i < batch->n_columns; i++)
			keep_value(batch->columns[i], kept, row);
		for (size_t i = 0; i < batch->n_metrics; i++)
			keep_value(batch->metrics[i]->values, kept, row);
		kept++;
	}
	if (kept == batch->count)
		return 0;

	/* These are copies, since freeing the message needs its own counts of columns. */
	Kprof__Batch smaller = *batch;
	smaller.count = kept;
	if (kept == 0)
		smaller.n_columns = smaller.n_metrics = 0;
	Kprof__FromSource replacement = *message;
	replacement.batch = &smaller;
	return frame_append(out, &replacement.base);
}

int kind_filter_apply(struct kind_filter *filter, unsigned accepted, const struct buffer *frame,
		      struct buffer *out)
{
	/* The sender encoded the frame itself, so only memory can be lacking. */
	Kprof__FromSource *message = kprof__from_source__unpack(
		NULL, frame->length - FRAME_HEADER_BYTES, frame->data + FRAME_HEADER_BYTES);
	if (!message)
		return -ENOMEM;
	int rc = 0;
	if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_DEFINITIONS)
		rc = filter_definitions(filter, accepted, message, out);
	else if (message->message_case == KPROF__FROM_SOURCE__MESSAGE_BATCH)
		rc = filter_batch(filter, message, out);
	kprof__from_source__free_unpacked(message, NULL);
	return rc;
}
