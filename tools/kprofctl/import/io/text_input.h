/* Reads an input as UTF-8. It drops a byte-order mark, and converts UTF-16 and UTF-32. */
#pragma once

#include "tools/kprofctl/import/io/input.h"

struct text_input;

/*
 * Starts to read `input`, from which nothing may have been read yet. The caller owns *out, which
 * borrows `input` and `failure`. Returns 0 or a negative errno.
 */
int text_input_open(struct input *input, struct failure *failure, struct text_input **out);

/*
 * Returns the number of bytes read, 0 at the end, or a negative errno. The buffer must have room
 * for a whole character.
 */
ssize_t text_input_read(struct text_input *text, uint8_t *buffer, size_t capacity);
void text_input_free(struct text_input *text);
