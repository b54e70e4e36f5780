/*
 * Libraries that are loaded only when a feature needs them. With those that they need, they would
 * cost every start megabytes and milliseconds.
 */
#pragma once

#include <stdbool.h>

struct lazy_function {
	const char *name;
	void *pointer; /* to the variable that gets the function's address */
};

struct lazy_library {
	const char *soname;
	const struct lazy_function *functions; /* the last has no name */
	bool loaded;
};

/* NULL, or why it failed, until the next call. Call before other threads use the library. */
const char *lazy_load(struct lazy_library *library);

/* ldd does not see such a library, so packaging finds it in the program's .note.dlopen. */
#define LAZY_LIBRARY_NOTE(soname)                                         \
	__asm__(".pushsection .note.dlopen, \"a\", %note\n"               \
		".balign 4\n"                                             \
		".long 4, 2f - 1f, 0x407c0c0a\n"                          \
		".asciz \"FDO\"\n"                                        \
		"1: .asciz \"[{\\\"soname\\\":[\\\"" soname "\\\"]}]\"\n" \
		"2: .balign 4\n"                                          \
		".popsection")
