/* Makes valid UTF-8 of text from outside, and reads numbers from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the length of the valid UTF-8 character that starts at `bytes`, or 0 if none does. */
size_t text_character_bytes(const uint8_t *bytes, size_t available);

struct text_character {
	/* This is the code point, or the byte itself if that is stray. */
	uint32_t code;
	size_t bytes;
	/* No valid UTF-8 character starts at this byte. */
	bool stray;
};

/* Decodes the first character of a NUL-terminated string. It always takes at least one byte. */
struct text_character text_character_at(const char *text);

/*
 * Returns a string of valid UTF-8 in which each NUL and each invalid byte is written as \xNN. The
 * caller frees it. Returns NULL if there is no memory.
 */
char *text_from_bytes(const void *bytes, size_t length);

/*
 * Reads text that has decimal digits and nothing else. Returns 0, -EINVAL for any other text, or
 * -ERANGE for a number above `max`.
 */
int text_parse_unsigned(const char *text, uint64_t max, uint64_t *value);
