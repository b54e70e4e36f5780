/*
 * Copies JSON text, and rewrites the few pieces that are invalid. It tracks only whether it is
 * inside a string, and skips valid text 16 bytes at a time where SSE2 is available.
 */
#include "tools/kprofctl/import/json/json_repair.h"

#include <ctype.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "proto/util/array.h"

#define UNICODE_ESCAPE_BYTES 6

enum {
	QUOTE = 1,
	ODD_OUTSIDE = 2,
	ODD_INSIDE = 4
};

static const uint8_t classes[256] = {
	[0 ... 0x1f] = ODD_INSIDE, ['\\'] = ODD_INSIDE, ['"'] = QUOTE,       ['i'] = ODD_OUTSIDE,
	['I'] = ODD_OUTSIDE,       ['n'] = ODD_OUTSIDE, ['N'] = ODD_OUTSIDE,
};

struct span {
	const uint8_t *bytes;
	size_t length;
};

static void put(uint8_t **out, const void *bytes, size_t length)
{
	memcpy(*out, bytes, length);
	*out += length;
}

/* Returns the code of the \uXXXX escape at that offset, or -1 if there is none. */
static int unicode_escape(struct span text, size_t at)
{
	if (text.length < at + UNICODE_ESCAPE_BYTES || memcmp(text.bytes + at, "\\u", 2) != 0)
		return -1;
	int code = 0;
	for (size_t i = at + 2; i < at + UNICODE_ESCAPE_BYTES; i++) {
		int digit = tolower(text.bytes[i]);
		if (!isxdigit(digit))
			return -1;
		code = code << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	return code;
}

/* Returns the length of the valid escape that the text starts with, or 0. */
static size_t escape_bytes(struct span text)
{
	if (text.length >= 2 && text.bytes[1] && strchr("\"\\/bfnrt", text.bytes[1]))
		return 2;
	int code = unicode_escape(text, 0);
	if (code < 0xd800 || code > 0xdfff)
		return code < 0 ? 0 : UNICODE_ESCAPE_BYTES;
	int second = unicode_escape(text, UNICODE_ESCAPE_BYTES);
	return code < 0xdc00 && second >= 0xdc00 && second <= 0xdfff ? 2 * UNICODE_ESCAPE_BYTES : 0;
}

static size_t repair_inside(struct span text, uint8_t **out)
{
	uint8_t first = text.bytes[0];
	size_t valid = first == '\\' ? escape_bytes(text) : 0;
	if (valid) {
		put(out, text.bytes, valid);
		return valid;
	}
	static const char hex[] = "0123456789abcdef";
	const char escape[] = {'\\', 'u', '0', '0', hex[first >> 4], hex[first & 0xf]};
	put(out, escape, sizeof(escape));
	return 1;
}

static size_t repair_outside(struct span text, uint8_t **out)
{
	static const char *const words[] = {"Infinity", "inf", "NaN", "nan", "N/A"};
	static const char too_large[] = "1e999";
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		/* The start of a word counts where the text ends, which is then merely cut off. */
		size_t length = strnlen(words[i], text.length);
		if (memcmp(text.bytes, words[i], length) == 0) {
			put(out, too_large, strlen(too_large));
			return length;
		}
	}
	put(out, text.bytes, 1);
	return 1;
}

#ifdef __SSE2__
static unsigned bits_of(__m128i bytes, char wanted)
{
	return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted)));
}

/* Passes over 16 bytes at a time, as long as `classes` would find none of them odd. */
static size_t skip_valid_blocks(struct json_repair *repair, const uint8_t *text, size_t at,
				size_t stop)
{
	unsigned before = repair->in_string ? 0xffff : 0;
	for (; at + sizeof(__m128i) <= stop; at += sizeof(__m128i)) {
		__m128i bytes = _mm_loadu_si128((const __m128i *)(text + at));
		__m128i lower = _mm_or_si128(bytes, _mm_set1_epi8(0x20));
		unsigned controls = bits_of(_mm_and_si128(bytes, _mm_set1_epi8(~0x1f)), 0);
		/* A byte is in a string if an odd number of quotes come before it. */
		unsigned inside = bits_of(bytes, '"');
		inside ^= inside << 1;
		inside ^= inside << 2;
		inside ^= inside << 4;
		inside ^= inside << 8 ^ before;
		if (inside & (controls | bits_of(bytes, '\\')) ||
		    ~inside & (bits_of(lower, 'i') | bits_of(lower, 'n')))
			break;
		before = inside & 0x8000 ? 0xffff : 0;
	}
	repair->in_string = before;
	return at;
}
#endif

/* The first byte from `at` that may need repair. Quotes are frequent, so they take no branch. */
static size_t skip_valid(struct json_repair *repair, const uint8_t *text, size_t at, size_t stop)
{
#ifdef __SSE2__
	at = skip_valid_blocks(repair, text, at, stop);
#endif
	unsigned odd = repair->in_string ? ODD_INSIDE : ODD_OUTSIDE;
	for (; at < stop && !(classes[text[at]] & odd); at++)
		odd ^= (classes[text[at]] & QUOTE) * (ODD_INSIDE | ODD_OUTSIDE);
	repair->in_string = odd == ODD_INSIDE;
	return at;
}

size_t json_repair_run(struct json_repair *repair, const uint8_t *text, size_t stop, size_t length,
		       uint8_t *out, size_t *out_length)
{
	uint8_t *end = out;
	size_t at = 0;
	while (at < stop) {
		size_t odd = skip_valid(repair, text, at, stop);
		put(&end, text + at, odd - at);
		struct span rest = {text + odd, length - odd};
		at = odd;
		if (at < stop)
			at += (repair->in_string ? repair_inside : repair_outside)(rest, &end);
	}
	*out_length = (size_t)(end - out);
	return at;
}
