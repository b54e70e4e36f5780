/* Builds text in a buffer. An append adds no final NUL; text_finish does that. */
#pragma once

#include "proto/util/buffer.h"

void text_append(struct buffer *out, const char *text);
void text_append_spaces(struct buffer *out, size_t count);
void text_append_number(struct buffer *out, uint64_t number);
__attribute__((format(printf, 2, 3))) void text_append_format(struct buffer *out,
							      const char *format, ...);

/*
 * Returns the buffer's content as a string, which is valid until the next change, or "" if the
 * buffer has failed. The NUL is not counted in the buffer's length.
 */
const char *text_finish(struct buffer *out);
