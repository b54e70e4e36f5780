/* Text in a buffer. */
#pragma once

#include "proto/util/buffer.h"

void text_append(struct buffer *out, const char *text);
void text_append_spaces(struct buffer *out, size_t count);
void text_append_number(struct buffer *out, uint64_t number);
__attribute__((format(printf, 2, 3))) void text_append_format(struct buffer *out,
							      const char *format, ...);
/* The buffer as a string, whose NUL its length does not count. "" if the buffer has failed. */
const char *text_finish(struct buffer *out);
