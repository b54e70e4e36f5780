/* Represents a JSON string or number as text. A number in quotes also counts as a number. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "proto/model/records.h"
#include "tools/kprofctl/import/json/decimal.h"

/* The text is borrowed from the parser, and does not end with a NUL. */
struct json_value {
	const char *text;
	size_t length;
};

#define JSON_LITERAL(text)             \
	{                              \
		text, sizeof(text) - 1 \
	}

/* Returns whether the value equals `literal`, which must not be empty. */
static inline bool json_value_equals(struct json_value value, struct json_value literal)
{
	return value.length == literal.length && value.text[0] == literal.text[0] &&
	       memcmp(value.text, literal.text, value.length) == 0;
}

/* Returns the value as an integer from 0 to `max`, or else VALUE_UNKNOWN. */
static inline uint64_t json_value_unsigned(struct json_value value, uint64_t max)
{
	int64_t number;
	if (decimal_parse(value.text, value.length, 0, &number) < 0 || number < 0)
		return VALUE_UNKNOWN;
	return (uint64_t)number <= max ? (uint64_t)number : VALUE_UNKNOWN;
}
