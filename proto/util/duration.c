/* Parses durations with integers alone, so that "0.1s" is exact and no locale matters. */
#include "proto/util/duration.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

#define BLANKS " \t"
/* Eighteen decimals resolve a nanosecond in the largest unit. Further ones are ignored. */
#define FRACTION_SCALE UINT64_C(1000000000000000000)

/* A name stands before any shorter one that it starts with. */
static const struct {
	const char *name;
	uint64_t ns;
} units[] = {
	{"ms", MILLISECOND_NS}, {"s", SECOND_NS}, {"m", MINUTE_NS},
	{"h", HOUR_NS},         {"d", DAY_NS},    {"w", 7 * DAY_NS},
};

/* The number is whole + fraction / FRACTION_SCALE. `whole` saturates at UINT64_MAX. */
struct decimal {
	uint64_t whole;
	uint64_t fraction;
};

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

/* Reads a number and moves *text past it. Returns false if no digit comes first. */
static bool take_decimal(const char **text, struct decimal *number)
{
	const char *next = *text;
	if (!is_digit(*next))
		return false;
	*number = (struct decimal){0};
	for (; is_digit(*next); next++)
		if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
		    __builtin_add_overflow(number->whole, *next - '0', &number->whole))
			number->whole = UINT64_MAX;
	if (*next == '.') {
		next++;
		for (uint64_t weight = FRACTION_SCALE / 10; is_digit(*next); weight /= 10)
			number->fraction += weight * (uint64_t)(*next++ - '0');
	}
	*text = next;
	return true;
}

/* Reads a unit and moves *text past it. Returns its length, or 0 if none is there. */
static uint64_t take_unit_ns(const char **text)
{
	*text += strspn(*text, BLANKS);
	for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
		size_t length = strlen(units[i].name);
		if (strncmp(*text, units[i].name, length) == 0) {
			*text += length;
			return units[i].ns;
		}
	}
	return 0;
}

static int add_term(struct decimal number, uint64_t unit_ns, uint64_t max_ns, uint64_t *sum_ns)
{
	unsigned __int128 sum = (unsigned __int128)number.whole * unit_ns + *sum_ns +
				(unsigned __int128)number.fraction * unit_ns / FRACTION_SCALE;
	if (sum > max_ns)
		return -ERANGE;
	*sum_ns = (uint64_t)sum;
	return 0;
}

int duration_parse(const char *text, uint64_t max_ns, uint64_t *duration_ns)
{
	*duration_ns = 0;
	for (;;) {
		struct decimal number;
		if (!take_decimal(&text, &number))
			return -EINVAL;
		uint64_t unit_ns = take_unit_ns(&text);
		if (!unit_ns)
			return -EINVAL;
		int rc = add_term(number, unit_ns, max_ns, duration_ns);
		if (rc < 0 || !*text)
			return rc;
		text += strspn(text, BLANKS);
	}
}

int duration_parse_seconds(const char *text, uint64_t max_ns, uint64_t *duration_ns)
{
	struct decimal number;
	*duration_ns = 0;
	if (!take_decimal(&text, &number) || *text)
		return -EINVAL;
	return add_term(number, SECOND_NS, max_ns, duration_ns);
}
