/* Decimal numbers read exactly. A double cannot hold an epoch time to the nanosecond. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * The number that the text spells, in JSON's notation, times 10^scale, to the nearest integer
 * (halves go away from zero). -EINVAL: no number. -ERANGE: too large.
 */
int decimal_parse(const char *text, size_t length, unsigned scale, int64_t *value);
