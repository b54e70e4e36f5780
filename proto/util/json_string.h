/* Writes text as a JSON string. */
#pragma once

#include "proto/util/buffer.h"

/*
 * Appends `text` in quotes, with no final NUL. The string decodes to the text itself if that is
 * valid UTF-8; a byte that is not decodes to the four characters \xNN.
 *
 * Control characters are written as \uNNNN, and so is each character for which `needs_code` returns
 * true. It is asked about the quote, the backslash and everything above '~', and may be NULL.
 */
void json_string_append(struct buffer *out, const char *text, bool (*needs_code)(uint32_t code));
