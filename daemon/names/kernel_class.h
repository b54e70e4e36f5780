/* Classes of kernels, such as gemm or communication, judged by their demangled names. */
#pragma once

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

/* Returns the class of the kernel with this demangled name, or CLASS_OTHER if no rule fits. */
enum kernel_class kernel_class_of(const char *name);
/* Returns the word that users know the class by. The string is static. */
const char *kernel_class_name(enum kernel_class class);
/* Returns the class that kernel_class_name calls `text`, or -EINVAL. */
int kernel_class_parse(const char *text);
