/* What kind of work a kernel does, judged by its demangled name. */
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

enum kernel_class kernel_class_of(const char *name);
const char *kernel_class_name(enum kernel_class class);
/* The class of that name, or -EINVAL. */
int kernel_class_parse(const char *text);
