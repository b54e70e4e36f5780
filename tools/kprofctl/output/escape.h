/*
 * Makes text from outside safe to print. Each function takes any bytes and appends valid UTF-8,
 * with no control character, no invisible character that affects layout, and no final NUL.
 */
#pragma once

#include "proto/util/buffer.h"

/* Sets the locale from which character widths come. Call it once, before any thread starts. */
void escape_setup(void);

/* Appends text for people to read. Unsafe characters become escapes such as \x1b or \u202e. */
void escape_visible(struct buffer *out, const char *text);

/* Appends a JSON string with its quotes. It decodes to `text` if that is valid UTF-8. */
void escape_json(struct buffer *out, const char *text);

/* Appends one CSV field, on one line, that no spreadsheet takes for a formula. */
void escape_csv(struct buffer *out, const char *text);

/* Appends text as one word of a shell's command line, in quotes if it needs them. */
void escape_shell(struct buffer *out, const char *text);

/* Returns how many terminal columns a text from escape_visible takes. */
size_t escape_width(const char *visible);

/* Appends a text from escape_visible. If it is wider than `width`, ".." replaces its middle. */
void escape_shorten(struct buffer *out, const char *visible, size_t width);

/* Appends a text from escape_visible. If it is wider than `width`, ".." replaces its end. */
void escape_truncate(struct buffer *out, const char *visible, size_t width);
