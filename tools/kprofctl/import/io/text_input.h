/* An input read as UTF-8: a byte-order mark is dropped, and UTF-16 and UTF-32 are converted. */
#pragma once

#include "tools/kprofctl/import/io/input.h"

struct text_input;

/* Borrows `input`, of which nothing may have been read yet, and `failure`. */
int text_input_open(struct input *input, struct failure *failure, struct text_input **out);
/* Some bytes, none at the end, or a negative errno. There must be room for a whole character. */
ssize_t text_input_read(struct text_input *text, uint8_t *buffer, size_t capacity);
void text_input_free(struct text_input *text);
