/*
 * The daemon's log, which is lines on stderr. Any thread may log. Control characters are written as
 * \xNN, so text from a client cannot forge a line.
 */
#pragma once

#include <stdbool.h>

/* Logs a fault, even when the log is quiet. */
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Logs a normal event, unless the log is quiet. */
void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
/*
 * Logs something that a client can cause at will, unless the log is quiet. Beyond ten such lines in
 * a second, the rest are only counted.
 */
void log_client(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Makes the log quiet, so that it has only errors. Call this before any thread starts. */
void log_set_quiet(bool quiet);
