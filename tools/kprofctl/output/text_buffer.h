/* Text in a buffer. */
#pragma once

#include "proto/buffer.h"

void spell_text(struct buffer *out, const char *text);
void spell_spaces(struct buffer *out, size_t count);
void spell_number(struct buffer *out, uint64_t number);
__attribute__((format(printf, 2, 3))) void spell_format(struct buffer *out, const char *format,
							...);
/* The buffer as a string, whose NUL its length does not count. "" if the buffer has failed. */
const char *spell_finish(struct buffer *out);
