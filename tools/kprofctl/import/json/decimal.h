/* Parses decimal numbers exactly. A double cannot hold an epoch time to the nanosecond. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Sets *value to the JSON number in `text` times 10^scale, rounded to the nearest integer; halves
 * round away from zero. Returns 0, -EINVAL if it is no number, or -ERANGE if it is too large.
 */
int decimal_parse(const char *text, size_t length, unsigned scale, int64_t *value);
