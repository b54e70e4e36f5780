/* Appends strings, numbers and formatted text to a buffer. */
#include "proto/util/text_buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_append(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text));
}

void text_append_spaces(struct buffer *out, size_t count)
{
	uint8_t *end = buffer_reserve(out, count);
	if (!end)
		return;
	memset(end, ' ', count);
	out->length += count;
}

/* Most of a long trace is numbers, and printf takes several times as long. */
void text_append_number(struct buffer *out, uint64_t number)
{
	char digits[20];
	size_t first = sizeof(digits);
	do {
		digits[--first] = (char)('0' + number % 10);
	} while (number /= 10);
	buffer_append(out, digits + first, sizeof(digits) - first);
}

void text_append_format(struct buffer *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	buffer_append_format(out, format, arguments);
	va_end(arguments);
}

const char *text_finish(struct buffer *out)
{
	uint8_t *end = buffer_reserve(out, 1);
	if (!end)
		return "";
	*end = '\0';
	return (const char *)out->data;
}
