/* Text from outside: making it valid, and reading numbers from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the valid UTF-8 character that starts there, or 0 if none does. */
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
 * A new string of valid UTF-8, in which each NUL and each stray byte is spelled \xNN, so that
 * different inputs stay different. NULL: out of memory.
 */
char *text_from_bytes(const void *bytes, size_t length);

/* Decimal digits and nothing else. -EINVAL, or -ERANGE above `max`. */
int text_parse_unsigned(const char *text, uint64_t max, uint64_t *value);
