/*
 * Makes text from outside harmless. Each function takes any bytes, and appends valid UTF-8 with no
 * control character, no invisible one that steers layout, and no final NUL.
 */
#pragma once

#include "proto/util/buffer.h"

/* Call once, before any thread starts: the widths of characters come from the C library. */
void escape_setup(void);

/* For people: what is unsafe is spelled \n, \x1b or \u202e. */
void escape_visible(struct buffer *out, const char *text);
/* A JSON string with its quotes, which decodes to the text itself if that is valid UTF-8. */
void escape_json(struct buffer *out, const char *text);
/* One CSV field on one line, that no spreadsheet takes for a formula. */
void escape_csv(struct buffer *out, const char *text);

/* The terminal columns that text from escape_visible takes. */
size_t escape_width(const char *visible);
/* Appends text from escape_visible, with ".." in place of its middle if it is wider than that. */
void escape_shorten(struct buffer *out, const char *visible, size_t width);
/* Likewise, but in place of its end. */
void escape_truncate(struct buffer *out, const char *visible, size_t width);
