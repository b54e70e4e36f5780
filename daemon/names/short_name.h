/* Shorter forms of a demangled name. Each returns a new string, or NULL if out of memory. */
#pragma once

#define SHORT_NAME_MAX_BYTES 96

/* What a person would call the kernel, with enough left to tell it from its siblings. */
char *short_name(const char *name);
/* The qualified function name: no return type, template arguments or parameters. */
char *base_name(const char *name);
