/* Checks and repairs UTF-8, and parses unsigned numbers. */
#include "proto/util/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/buffer.h"

size_t text_character_bytes(const uint8_t *bytes, size_t available)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	if (available == 0 || bytes[0] < 0x80)
		return available != 0;

	size_t length = 2;
	if (bytes[0] >= 0xf0)
		length = 4;
	else if (bytes[0] >= 0xe0)
		length = 3;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
		return 0;
	uint32_t code = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

struct text_character text_character_at(const char *text)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t length = bytes[0] < 0x80 ? 1 : text_character_bytes(bytes, strnlen(text, 4));
	if (length <= 1)
		return (struct text_character){.code = bytes[0], .bytes = 1, .stray = length == 0};
	uint32_t code = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++)
		code = code << 6 | (bytes[i] & 0x3f);
	return (struct text_character){.code = code, .bytes = length};
}

static size_t valid_prefix_bytes(const uint8_t *bytes, size_t length)
{
	size_t valid = 0;
	while (valid < length && bytes[valid]) {
		size_t step = text_character_bytes(bytes + valid, length - valid);
		if (step == 0)
			break;
		valid += step;
	}
	return valid;
}

char *text_from_bytes(const void *bytes, size_t length)
{
	const uint8_t *in = bytes;
	struct buffer out = {0};
	buffer_reserve(&out, length + 1);
	for (size_t done = 0; done < length;) {
		size_t valid = valid_prefix_bytes(in + done, length - done);
		buffer_append(&out, in + done, valid);
		done += valid;
		if (done < length) {
			char escape[5];
			snprintf(escape, sizeof(escape), "\\x%02x", in[done++]);
			buffer_append(&out, escape, 4);
		}
	}
	buffer_append(&out, "", 1);
	if (out.failed)
		buffer_release(&out);
	return (char *)out.data;
}

int text_parse_unsigned(const char *text, uint64_t max, uint64_t *value)
{
	uint64_t parsed = 0;
	if (!*text)
		return -EINVAL;
	for (; *text; text++) {
		if (*text < '0' || *text > '9')
			return -EINVAL;
		if (__builtin_mul_overflow(parsed, 10, &parsed) ||
		    __builtin_add_overflow(parsed, *text - '0', &parsed) || parsed > max)
			return -ERANGE;
	}
	*value = parsed;
	return 0;
}
