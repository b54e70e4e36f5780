#include "tools/kprofctl/output/spell.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void spell_text(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text));
}

void spell_spaces(struct buffer *out, size_t count)
{
	uint8_t *end = buffer_reserve(out, count);
	if (!end)
		return;
	memset(end, ' ', count);
	out->length += count;
}

/* Most of a long trace is these, and printf takes several times as long. */
void spell_number(struct buffer *out, uint64_t number)
{
	char digits[20];
	size_t first = sizeof(digits);
	do {
		digits[--first] = (char)('0' + number % 10);
	} while (number /= 10);
	buffer_append(out, digits + first, sizeof(digits) - first);
}

void spell_format(struct buffer *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);

	char *end = (char *)buffer_reserve(out, length + 1);
	if (!end)
		return;
	va_start(arguments, format);
	vsnprintf(end, length + 1, format, arguments);
	va_end(arguments);
	out->length += length;
}

const char *spell_finish(struct buffer *out)
{
	uint8_t *end = buffer_reserve(out, 1);
	if (!end)
		return "";
	*end = '\0';
	return (const char *)out->data;
}
