/* Lines on stderr, only if KPROF_LOG asks for them. Any thread. */
#pragma once

#include <stdbool.h>

void log_switch(bool on);
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
