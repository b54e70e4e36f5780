/* The library writes lines to stderr only if KPROF_LOG asks for them. Any thread may log. */
#pragma once

#include <stdbool.h>

void log_switch(bool on);
/* Writes one line, cut to 1 KiB, after a prefix with the pid. It may change errno. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
