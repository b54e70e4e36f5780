/* Writes and reads single values in ClickHouse's RowBinary format, which has no names or types. */
#pragma once

#include <string.h>

#include "proto/util/buffer.h"

/* Numbers are little-endian. A text or an array is its length as a varint, and then its items. */
static inline void row_add_byte(struct buffer *rows, unsigned value)
{
	buffer_append(rows, &(uint8_t){(uint8_t)value}, 1);
}

static inline void row_add_number(struct buffer *rows, uint64_t value)
{
	buffer_append(rows, &value, sizeof(value));
}

static inline void row_add_real(struct buffer *rows, double value)
{
	buffer_append(rows, &value, sizeof(value));
}

void row_add_numbers(struct buffer *rows, const uint64_t *values, size_t count);
/* Appends a text. NULL is written as an empty one. */
void row_add_text(struct buffer *rows, const char *text);

static inline bool rows_remain(const struct cursor *rows)
{
	return rows->remaining && !rows->failed;
}

/* Leaves *value as it is if the bytes are not there. */
static inline void row_take_into(struct cursor *rows, void *value, size_t bytes)
{
	const uint8_t *taken = cursor_take(rows, bytes);
	if (taken)
		memcpy(value, taken, bytes);
}

static inline unsigned row_take_byte(struct cursor *rows)
{
	uint8_t value = 0;
	row_take_into(rows, &value, sizeof(value));
	return value;
}

static inline uint64_t row_take_number(struct cursor *rows)
{
	uint64_t value = 0;
	row_take_into(rows, &value, sizeof(value));
	return value;
}

static inline double row_take_real(struct cursor *rows)
{
	double value = 0;
	row_take_into(rows, &value, sizeof(value));
	return value;
}

/* Takes a text, or an array whose items have one size, and returns a cursor over its items. */
struct cursor row_take_array(struct cursor *rows, size_t item_bytes);
/* Takes an array of texts or of arrays, and returns a cursor from which those can be taken. */
struct cursor row_take_arrays(struct cursor *rows, size_t item_bytes);
/* Takes a text as valid UTF-8, which the caller frees. Returns NULL if memory ran out. */
char *row_take_text(struct cursor *rows);
