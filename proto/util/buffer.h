/*
 * A growable run of bytes, and a cursor that reads one. A struct of all zeros is an empty buffer.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VARINT_MAX_BYTES 10

/* Writes a varint, and returns its end. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

struct buffer {
	uint8_t *data;
	size_t length;
	size_t capacity;
	/* An allocation has failed. Appends then do nothing, so one check at the end is enough. */
	bool failed;
};

/*
 * Makes room for `bytes` more at the end, and returns its address, or NULL if the buffer has
 * failed. The caller adds what it writes there to `length`.
 */
uint8_t *buffer_reserve(struct buffer *buffer, size_t bytes);
void buffer_append(struct buffer *buffer, const void *data, size_t bytes);
void buffer_append_varint(struct buffer *buffer, uint64_t value);
/* Appends text as vprintf formats it. The NUL that follows it is not counted in `length`. */
void buffer_append_format(struct buffer *buffer, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));
/* Empties the buffer and forgets a failure, but keeps the memory. */
void buffer_clear(struct buffer *buffer);
/* Frees the memory and leaves an empty buffer. */
void buffer_release(struct buffer *buffer);

struct cursor {
	const uint8_t *data;
	size_t remaining;
	/* A read went past the end. Every later read returns zero or NULL. */
	bool failed;
};

/* Returns the next `bytes` bytes and moves past them, or returns NULL if there are fewer. */
static inline const uint8_t *cursor_take(struct cursor *cursor, size_t bytes)
{
	if (cursor->failed || bytes > cursor->remaining || !cursor->data) {
		cursor->failed = true;
		return NULL;
	}
	const uint8_t *taken = cursor->data;
	cursor->data += bytes;
	cursor->remaining -= bytes;
	return taken;
}

/* Reads a varint. Returns 0 and marks the cursor as failed if there is no whole one. */
uint64_t cursor_varint(struct cursor *cursor);
/* Does what `count` calls of cursor_varint do, in less time. */
void cursor_varints(struct cursor *cursor, size_t count, uint64_t *values);
