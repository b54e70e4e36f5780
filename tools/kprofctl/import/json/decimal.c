/* Converts decimal text to a scaled integer digit by digit, with no floating point. */
#include "tools/kprofctl/import/json/decimal.h"

#include <errno.h>
#include <stdbool.h>

/* Far beyond the length of any number that is read, so clamping to it changes no result. */
#define EXPONENT_MAX 1000000000
#define SAFE_DIGITS 18

struct digits {
	const char *text;
	int64_t count;
};

static bool take(const char **at, const char *end, char character)
{
	bool there = *at < end && **at == character;
	*at += there;
	return there;
}

static struct digits take_digits(const char **at, const char *end)
{
	const char *first = *at;
	while (*at < end && **at >= '0' && **at <= '9')
		++*at;
	return (struct digits){first, *at - first};
}

static bool take_exponent(const char **at, const char *end, int64_t *exponent)
{
	*exponent = 0;
	if (!take(at, end, 'e') && !take(at, end, 'E'))
		return true;
	bool negative = !take(at, end, '+') && take(at, end, '-');
	struct digits digits = take_digits(at, end);
	for (int64_t i = 0; i < digits.count && *exponent < EXPONENT_MAX; i++)
		*exponent = *exponent * 10 + (digits.text[i] - '0');
	if (negative)
		*exponent = -*exponent;
	return digits.count > 0;
}

static int digit_at(struct digits whole, struct digits fraction, int64_t place)
{
	if (place < 0 || place >= whole.count + fraction.count)
		return 0;
	return (place < whole.count ? whole.text[place] : fraction.text[place - whole.count]) - '0';
}

/* The integer that the first `places` digits make, rounded by the next one. */
static int leading_integer(struct digits whole, struct digits fraction, int64_t places,
			   int64_t *value)
{
	int64_t sum = 0;
	for (int64_t place = 0; place < places; place++) {
		if (sum == 0 && place >= whole.count + fraction.count)
			break;
		if (__builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, digit_at(whole, fraction, place), &sum))
			return -ERANGE;
	}
	int rounding = digit_at(whole, fraction, places) >= 5;
	return __builtin_add_overflow(sum, rounding, value) ? -ERANGE : 0;
}

/* Most numbers in a trace have no sign or exponent, and need no rounding. */
static bool parse_plain(const char *text, size_t length, unsigned scale, int64_t *value)
{
	if (length == 0 || length > SAFE_DIGITS)
		return false;
	size_t whole_count = length;
	int64_t sum = 0;
	for (size_t i = 0; i < length; i++) {
		if (text[i] >= '0' && text[i] <= '9')
			sum = sum * 10 + (text[i] - '0');
		else if (text[i] == '.' && i > 0 && whole_count == length)
			whole_count = i;
		else
			return false;
	}
	size_t fraction_count = whole_count < length ? length - whole_count - 1 : 0;
	if (fraction_count > scale)
		return false;
	for (size_t i = fraction_count; i < scale; i++)
		if (__builtin_mul_overflow(sum, 10, &sum))
			return false;
	*value = sum;
	return true;
}

int decimal_parse(const char *text, size_t length, unsigned scale, int64_t *value)
{
	if (parse_plain(text, length, scale, value))
		return 0;
	const char *end = text + length;
	bool negative = take(&text, end, '-');
	struct digits whole = take_digits(&text, end);
	struct digits fraction = {text, 0};
	if (take(&text, end, '.'))
		fraction = take_digits(&text, end);
	int64_t exponent;
	if (whole.count == 0 || !take_exponent(&text, end, &exponent) || text != end)
		return -EINVAL;

	int rc = leading_integer(whole, fraction, whole.count + exponent + scale, value);
	if (rc == 0 && negative)
		*value = -*value;
	return rc;
}
