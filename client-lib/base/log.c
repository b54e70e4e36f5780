/* Formats a line of the log, and writes it with one system call. */
#include "client-lib/base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool logging;

void log_switch(bool on)
{
	logging = on;
}

void log_line(const char *format, ...)
{
	if (!logging)
		return;
	char line[1024];
	size_t length = (size_t)snprintf(line, sizeof(line), "libkprof[%d]: ", getpid());
	va_list arguments;
	va_start(arguments, format);
	length += (size_t)vsnprintf(line + length, sizeof(line) - length, format, arguments);
	va_end(arguments);
	if (length >= sizeof(line))
		length = sizeof(line) - 1;
	line[length++] = '\n';
	/* The lock of stdio is the program's, and in write() a thread could be cancelled. */
	syscall(SYS_write, STDERR_FILENO, line, length);
}
