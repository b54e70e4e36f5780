/*
 * Turns what PyTorch and Python write into the JSON that yajl takes:
 * - a raw control character in a string is escaped;
 * - a backslash that starts no valid escape, as in a Windows path, stands for itself;
 * - inf, Infinity, nan, NaN and N/A become a number that is out of every range.
 * Valid JSON keeps its meaning, but for half a surrogate pair, which stays as it is spelled.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The longest text that is looked at as one piece: a surrogate pair. */
#define JSON_REPAIR_LOOKAHEAD 12
/* A repair turns one byte into at most this many. */
#define JSON_REPAIR_GROWTH 6

/* A zeroed struct is the state at the start of a text. */
struct json_repair {
	bool in_string;
};

/*
 * Repairs every piece that starts before text[stop], and may look on to text[length]. Returns the
 * bytes taken, from `stop` to `length`. `out` needs JSON_REPAIR_GROWTH bytes for each of those.
 */
size_t json_repair_run(struct json_repair *repair, const uint8_t *text, size_t stop, size_t length,
		       uint8_t *out, size_t *out_length);
