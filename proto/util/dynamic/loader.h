/*
 * Loads a library only when a feature needs it. Linking it, with all that it depends on, would add
 * megabytes and milliseconds to every start.
 */
#pragma once

#include <stdbool.h>

struct lazy_function {
	const char *name;
	/* This points to the variable that gets the function's address. */
	void *pointer;
};

struct lazy_library {
	const char *soname;
	/* The list ends with an entry that has no name. */
	const struct lazy_function *functions;
	bool loaded;
};

/*
 * Loads the library and looks its functions up. Returns NULL, or the reason for a failure, which is
 * valid until the next call. Call it before other threads use the library.
 */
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
