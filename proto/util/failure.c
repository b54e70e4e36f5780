/* Records the first error of an operation, with a message that is safe to pass on. */
#include "proto/util/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/text.h"

/*
 * A message may quote any bytes, and protobuf strings must be UTF-8. This allocates nothing, since
 * the error may be a lack of memory.
 */
static void copy_as_utf8(char *out, size_t out_bytes, const char *text)
{
	size_t used = 0;
	while (*text) {
		char piece[sizeof("\\xff")];
		size_t bytes = text_character_bytes((const uint8_t *)text, strnlen(text, 4));
		if (bytes) {
			memcpy(piece, text, bytes);
			text += bytes;
		} else {
			bytes = (size_t)snprintf(piece, sizeof(piece), "\\x%02x", (uint8_t)*text++);
		}
		if (used + bytes >= out_bytes)
			break;
		memcpy(out + used, piece, bytes);
		used += bytes;
	}
	out[used] = '\0';
}

int failure_set(struct failure *failure, int code, const char *format, ...)
{
	if (failure->code)
		return code;
	failure->code = code;
	char text[sizeof(failure->message)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	copy_as_utf8(failure->message, sizeof(failure->message), text);
	return code;
}

int failure_from_code(struct failure *failure, int code)
{
	char text[128];
	if (code >= 0)
		return 0;
	return failure_set(failure, code, "%s", strerror_r(-code, text, sizeof(text)));
}
