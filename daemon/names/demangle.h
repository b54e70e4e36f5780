/* C++ names, as PyTorch spells them. */
#pragma once

/* Longer names stay mangled: the demangler's stack use grows with its input. */
#define DEMANGLE_MAX_INPUT_BYTES (32U << 10)
/* The stack that a calling thread needs. Only what is touched becomes memory. */
#define DEMANGLE_STACK_BYTES (64U << 20)

/*
 * Sets *demangled to a new string, or to NULL if the name is to stay as it is: it is not mangled,
 * is too long, or would grow past LIMIT_NAME_BYTES. Fails only with -ENOMEM. Any thread may call.
 */
int demangle(const char *name, char **demangled);
