/*
 * Writes the lines of the log, with control characters escaped and a limit on lines about clients.
 */
#include "daemon/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/util/clock.h"

#define LINE_BYTES 2048
#define CLIENT_LINES_PER_SECOND 10

static bool only_errors;

void log_set_quiet(bool quiet)
{
	only_errors = quiet;
}

__attribute__((format(printf, 1, 0))) static void write_line(const char *format, va_list arguments)
{
	char text[LINE_BYTES];
	vsnprintf(text, sizeof(text), format, arguments);

	char line[4 * LINE_BYTES];
	size_t length = 0;
	for (const unsigned char *c = (unsigned char *)text; *c; c++) {
		bool c1_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
		c += c1_control;
		if (*c < 0x20 || *c == 0x7f || c1_control)
			length += (size_t)snprintf(line + length, 5, "\\x%02x", *c);
		else
			line[length++] = (char)*c;
	}
	fprintf(stderr, "kprofd: %.*s\n", (int)length, line);
}

void log_error(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	write_line(format, arguments);
	va_end(arguments);
}

void log_info(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (!only_errors)
		write_line(format, arguments);
	va_end(arguments);
}

static bool client_line_allowed(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static uint64_t second;
	static uint64_t lines;

	uint64_t now = clock_steady_ns() / SECOND_NS;
	pthread_mutex_lock(&lock);
	if (now != second) {
		if (lines > CLIENT_LINES_PER_SECOND)
			log_info("left out %lu more lines about clients",
				 lines - CLIENT_LINES_PER_SECOND);
		second = now;
		lines = 0;
	}
	bool allowed = ++lines <= CLIENT_LINES_PER_SECOND;
	pthread_mutex_unlock(&lock);
	return allowed;
}

void log_client(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (!only_errors && client_line_allowed())
		write_line(format, arguments);
	va_end(arguments);
}
