/*
 * Takes demangled names apart, in libiberty's spelling and in Nsight's. Any text is safe: each
 * function takes linear time, and a bracket that never closes runs to the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A borrowed piece of a name. All zeros is an empty one. */
struct slice {
	const char *text;
	size_t length;
};

/* A function, type or value. A lambda is known by the function that it stands in. */
struct term {
	struct slice path;  /* from the outermost namespace to the end of the name */
	struct slice scope; /* the namespace or class next to the name */
	struct slice name;
	struct slice arguments; /* of the template, without the brackets */
	struct slice lambda_parameters;
	struct slice lambda_number; /* counts the lambdas of one function, from 1 */
};

/* Returns whether the slice equals the pattern, in which a final `*` stands for any rest. */
bool syntax_matches(struct slice slice, const char *pattern);
/* Moves the first item of a comma-separated list into *item. Returns false if the list is empty. */
bool syntax_next_item(struct slice *list, struct slice *item);

/*
 * Reads a function's name into *term, which borrows from it. Returns false if it is not the name of
 * a C++ function, and *term then has the whole text as its path and its name.
 */
bool syntax_read_function(const char *name, struct term *term);
/* Reads a template argument. Casts, qualifiers, pointers and references are left out. */
void syntax_read_argument(struct slice argument, struct term *term);
