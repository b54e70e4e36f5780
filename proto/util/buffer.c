/* Appends bytes, varints and text to a buffer, and reads them back with a cursor. */
#include "proto/util/buffer.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

uint8_t *buffer_reserve(struct buffer *buffer, size_t bytes)
{
	size_t needed = buffer->length + (bytes ? bytes : 1);
	if (buffer->failed || ARRAY_RESERVE(buffer->data, buffer->capacity, needed) < 0) {
		buffer->failed = true;
		return NULL;
	}
	return buffer->data + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *data, size_t bytes)
{
	uint8_t *end = bytes ? buffer_reserve(buffer, bytes) : NULL;
	if (!end)
		return;
	memcpy(end, data, bytes);
	buffer->length += bytes;
}

void buffer_append_varint(struct buffer *buffer, uint64_t value)
{
	uint8_t *end = buffer_reserve(buffer, VARINT_MAX_BYTES);
	if (end)
		buffer->length = (size_t)(varint_put(end, value) - buffer->data);
}

void buffer_append_format(struct buffer *buffer, const char *format, va_list arguments)
{
	va_list again;
	va_copy(again, arguments);
	int length = vsnprintf(NULL, 0, format, arguments);
	buffer->failed |= length < 0;
	char *end = (char *)buffer_reserve(buffer, (size_t)length + 1);
	if (end)
		buffer->length += (size_t)vsnprintf(end, (size_t)length + 1, format, again);
	va_end(again);
}

void buffer_clear(struct buffer *buffer)
{
	buffer->length = 0;
	buffer->failed = false;
}

void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

uint64_t cursor_varint(struct cursor *cursor)
{
	const uint8_t *data = cursor->data;
	size_t available = cursor->failed || !data ? 0 : cursor->remaining;
	uint64_t value = 0;
	for (size_t i = 0; i < available && i < VARINT_MAX_BYTES; i++) {
		value |= (uint64_t)(data[i] & 0x7f) << 7 * i;
		if (data[i] < 0x80) {
			cursor->data += i + 1;
			cursor->remaining -= i + 1;
			return value;
		}
	}
	cursor->failed = true;
	return 0;
}

#define CONTINUATION_BITS UINT64_C(0x8080808080808080)

/*
 * Takes eight varints of one byte, four of two bytes, or two of up to four bytes from the start of
 * `word`. Returns how many bytes they had, or 0 if the word begins otherwise.
 */
static inline size_t take_short_varints(uint64_t word, uint64_t **values)
{
	uint64_t ends = ~word & CONTINUATION_BITS;
	if (ends == CONTINUATION_BITS) {
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++)
			*(*values)++ = word >> 8 * i & 0xff;
		return 8;
	}
	if (ends == 0x8000800080008000) {
		word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			*(*values)++ = word >> 16 * i & 0xffff;
		return 8;
	}
	uint32_t first_ends = (uint32_t)ends;
	if (!first_ends)
		return 0;
	unsigned first_bits = (unsigned)__builtin_ctz(first_ends) + 1;
	uint32_t second_ends = (uint32_t)(ends >> first_bits);
	if (!second_ends)
		return 0;
	uint64_t pair = (word & (first_ends ^ (first_ends - 1))) |
			(word >> first_bits & (second_ends ^ (second_ends - 1))) << 32;
	pair = (pair & 0x007f007f007f007f) | (pair & 0x7f007f007f007f00) >> 1;
	pair = (pair & 0x00003fff00003fff) | (pair & 0x3fff00003fff0000) >> 2;
	*(*values)++ = (uint32_t)pair;
	*(*values)++ = pair >> 32;
	return (unsigned)__builtin_ctzll(ends & (ends - 1)) / 8 + 1;
}

void cursor_varints(struct cursor *cursor, size_t count, uint64_t *values)
{
	for (const uint64_t *end = values + count; values < end;) {
		const uint8_t *data = cursor->data;
		size_t available = cursor->failed ? 0 : cursor->remaining;
		size_t used = 0;
		for (size_t bytes = 1; bytes && end - values >= 8 && used + 8 <= available;
		     used += bytes) {
			uint64_t word;
			memcpy(&word, data + used, sizeof(word));
			bytes = take_short_varints(le64toh(word), &values);
		}
		if (used)
			cursor_take(cursor, used);
		if (values < end)
			*values++ = cursor_varint(cursor);
	}
}
