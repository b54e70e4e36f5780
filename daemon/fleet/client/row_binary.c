/* The RowBinary values that take more than a line to write or to read. */
#include "daemon/fleet/client/row_binary.h"

#include <string.h>

#include "proto/util/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "RowBinary is little-endian");

void row_add_numbers(struct buffer *rows, const uint64_t *values, size_t count)
{
	buffer_append_varint(rows, count);
	buffer_append(rows, values, count * sizeof(*values));
}

void row_add_text(struct buffer *rows, const char *text)
{
	size_t bytes = text ? strlen(text) : 0;
	buffer_append_varint(rows, bytes);
	buffer_append(rows, text ? text : "", bytes);
}

struct cursor row_take_array(struct cursor *rows, size_t item_bytes)
{
	uint64_t count = cursor_varint(rows);
	rows->failed |= count > rows->remaining / item_bytes;
	const uint8_t *data = rows->failed ? NULL : cursor_take(rows, count * item_bytes);
	return data ? (struct cursor){data, count * item_bytes, false}
		    : (struct cursor){(const uint8_t *)"", 0, false};
}

struct cursor row_take_arrays(struct cursor *rows, size_t item_bytes)
{
	uint64_t count = cursor_varint(rows);
	struct cursor items = *rows;
	for (uint64_t i = 0; i < count && !rows->failed; i++)
		row_take_array(rows, item_bytes);
	items.remaining = rows->failed ? 0 : items.remaining - rows->remaining;
	return items;
}

char *row_take_text(struct cursor *rows)
{
	struct cursor text = row_take_array(rows, 1);
	return text_from_bytes(text.data, text.remaining);
}
