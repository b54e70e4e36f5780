/*
 * Demangles C++ names, in the spelling that PyTorch gives them.
 *
 * A crafted name can make libiberty run for years without printing a byte, or take gigabytes of
 * stack, and nothing can stop it from inside. So it runs in a child process, which the first
 * mangled name starts and which ends with its parent.
 */
#pragma once

/* Longer names stay mangled: the demangler's stack use grows with its input. */
#define DEMANGLE_MAX_INPUT_BYTES (32U << 10)
/* The child has a stack of this size. Only the pages that it touches take memory. */
#define DEMANGLE_STACK_BYTES (64U << 20)
/*
 * One name may take this much CPU time. A limit on wall time would give a busy machine other
 * answers than an idle one.
 */
#define DEMANGLE_MAX_CPU_MS 200

/*
 * Sets *demangled to a new string, or to NULL if the name is to stay as it is: it is not mangled,
 * is too long, would grow past LIMIT_NAME_BYTES, or takes too much time or stack. Fails only with
 * -ENOMEM, which also stands for a child that cannot be started. Any thread may call.
 */
int demangle(const char *name, char **demangled);
