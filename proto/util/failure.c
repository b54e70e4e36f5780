#include "proto/util/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/text.h"

/* The message may have been cut inside a character, or quote a client's bytes. */
static void replace_stray_bytes(char *text)
{
	for (size_t left = strlen(text); left;) {
		size_t bytes = text_character_bytes((uint8_t *)text, left);
		if (bytes == 0) {
			*text = '?';
			bytes = 1;
		}
		text += bytes;
		left -= bytes;
	}
}

int failure_set(struct failure *failure, int code, const char *format, ...)
{
	if (failure->code)
		return code;
	failure->code = code;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(failure->message, sizeof(failure->message), format, arguments);
	va_end(arguments);
	replace_stray_bytes(failure->message);
	return code;
}

int failure_from_code(struct failure *failure, int code)
{
	char text[128];
	return code < 0 ? failure_set(failure, code, "%s", strerror_r(-code, text, sizeof(text)))
			: 0;
}
