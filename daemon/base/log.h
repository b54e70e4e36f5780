/* The daemon's log: one line on stderr per event. Any thread may call. */
#pragma once

#include <stdbool.h>

/* Control characters are spelled out, so text from clients cannot forge a line. */
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For what a client can cause at will: past a few lines a second, the rest are only counted. */
void log_client(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Leaves only errors. Call before any thread starts. */
void log_set_quiet(bool quiet);
