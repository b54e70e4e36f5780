/* Writes messages to stderr, or collects them while `top` has the terminal. */
#include "tools/kprofctl/output/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"

static struct buffer *diverted;

void report_divert(struct buffer *notes)
{
	diverted = notes;
}

void report_note(const char *format, ...)
{
	char *message;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		message = NULL;
	va_end(arguments);

	struct buffer line = {0};
	escape_visible(&line, message ? message : format);
	buffer_append(&line, "", 1);
	const char *text = line.failed ? "out of memory" : (char *)line.data;
	if (diverted)
		text_append_format(diverted, "%s%s", diverted->length ? "; " : "", text);
	else
		fprintf(stderr, "kprofctl: %s\n", text);
	buffer_release(&line);
	free(message);
}
