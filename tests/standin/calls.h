/* What both stand-ins tell a test about their callers. Any thread. */
#pragma once

#define STANDIN_EXPORT __attribute__((visibility("default")))

/* Notes a call of the current function in the file that STANDIN_CALLS names, if any. */
#define CALLS_NOTE(argument) calls_note(__builtin_return_address(0), __func__, (long)(argument))

void calls_note(const void *caller, const char *function, long argument);

/* The caller did what would crash, hang or slow a real program: says so, and aborts. */
_Noreturn void calls_misuse(const char *what);
