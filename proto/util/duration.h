/* Reads lengths of time as people type them, in flags and in the configuration alike. */
#pragma once

#include <stdint.h>

/*
 * Reads a decimal number and a unit (ms, s, m, h, d or w), or a sum of such terms: "90s", "1.5 h",
 * "1d12h". Returns 0, -EINVAL for any other text, or -ERANGE if the sum is above `max_ns`.
 */
int duration_parse(const char *text, uint64_t max_ns, uint64_t *duration_ns);

/* Reads a decimal number of seconds that has no unit. It returns what duration_parse does. */
int duration_parse_seconds(const char *text, uint64_t max_ns, uint64_t *duration_ns);
