/* Reads instants and lengths of time as people type them in flags. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does what duration_parse does, with LIMIT_TIME_NS as the longest duration. */
int times_parse_duration(const char *text, uint64_t *duration_ns);

/*
 * Reads a duration before `now_ns`, "now", the most recent 03:12[:00[.5]], a date with an optional
 * time and zone, or Unix seconds. A time with no zone is local. Instants are clamped to the range
 * from 1970 to LIMIT_TIME_NS, but Unix seconds beyond it give -ERANGE. Any other text gives
 * -EINVAL.
 */
int times_parse_instant(const char *text, uint64_t now_ns, uint64_t *instant_ns);

/* Returns whether an instant that has been parsed counts back from now, as 15m and 03:12 do. */
bool times_is_relative(const char *text);

struct times_spelling {
	char text[48];
};

/*
 * Returns whether `text` is a bare number that is unlikely to mean Unix seconds, such as 30 or
 * 20260601. If so, *spelling says what was probably meant.
 */
bool times_guess_spelling(const char *text, uint64_t now_ns, struct times_spelling *spelling);
