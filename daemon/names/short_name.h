/* Shorter forms of a demangled name. */
#pragma once

#define SHORT_NAME_MAX_BYTES 96

/*
 * Returns what a person would call the kernel, with enough left to tell it from similar ones. The
 * caller frees the string, which is NULL if memory ran out.
 */
char *short_name(const char *name);
/*
 * Returns the qualified name of the function, with no return type, template arguments or
 * parameters. The caller frees the string, which is NULL if memory ran out.
 */
char *base_name(const char *name);
