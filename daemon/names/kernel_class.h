/* Classes of kernels, such as gemm or communication, judged by their demangled names. */
#pragma once

#include <stdbool.h>

enum kernel_class {
	CLASS_GEMM,
	CLASS_CONV,
	CLASS_ATTENTION,
	CLASS_COMMUNICATION,
	CLASS_REDUCTION,
	CLASS_ELEMENTWISE,
	CLASS_OTHER,
	CLASS_COUNT
};

/*
 * Returns the class of the kernel with this demangled name, or -ENOENT if it is not known. The
 * patterns (see class_patterns.h) outrank the built-in rules, and may be NULL.
 */
int kernel_class_find(const char *patterns, const char *name);
/* Returns what kernel_class_find does, but CLASS_OTHER for a kernel that is not known. */
enum kernel_class kernel_class_of(const char *patterns, const char *name);
/* Returns whether the busy rollups of release 0.1.0 count this kernel as communication. */
bool kernel_was_communication_in_first_release(const char *name);
/* Returns the word that users know the class by. The string is static. */
const char *kernel_class_name(enum kernel_class class);
/* Returns the class that kernel_class_name calls `text`, or -EINVAL. */
int kernel_class_parse(const char *text);
