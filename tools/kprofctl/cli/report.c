#include "tools/kprofctl/cli/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/kprofctl/output/escape.h"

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
	fprintf(stderr, "kprofctl: %s\n", line.failed ? "out of memory" : (char *)line.data);
	buffer_release(&line);
	free(message);
}
