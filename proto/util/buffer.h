/* A growable run of bytes, and a cursor that reads one. All zeros is an empty buffer. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
	uint8_t *data;
	size_t length;
	size_t capacity;
	/* An allocation failed. Appends do nothing from then on, so one check at the end serves. */
	bool failed;
};

/* Room for `bytes` more at the end, not yet counted in length. NULL if it failed. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t bytes);
void buffer_append(struct buffer *buffer, const void *data, size_t bytes);
void buffer_append_varint(struct buffer *buffer, uint64_t value);
/* As vprintf. The terminating zero is not counted in length. */
void buffer_append_format(struct buffer *buffer, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));
/* Empties it and forgets a failure, but keeps the memory. */
void buffer_clear(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

struct cursor {
	const uint8_t *data;
	size_t remaining;
	/* A read went past the end. Reads give zero or NULL from then on. */
	bool failed;
};

const uint8_t *cursor_take(struct cursor *cursor, size_t bytes);
uint64_t cursor_varint(struct cursor *cursor);
