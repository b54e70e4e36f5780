/* Generic kernels and adaptors, whose real work is named by one of their template arguments. */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/names/syntax.h"

#define WRAPPERS_MAX_DEPTH 6

struct wrapper {
	const char *name;
	/* How a short name mentions it, if it does. */
	const char *label;
	/* CLASS_OTHER leaves the class to what is inside. */
	enum kernel_class class;
};

/* A kernel, seen as an operation inside zero or more wrappers. It borrows from the name. */
struct unwrapped {
	struct term operation;
	size_t depth;
	struct layer {
		const struct wrapper *wrapper;
		struct slice arguments;
		/* Where among those arguments the next layer, or the operation, starts. */
		const char *content;
	} layers[WRAPPERS_MAX_DEPTH]; /* the outermost first */
};

void wrappers_remove(const struct term *kernel, struct unwrapped *out);
/* A number or a truth value. */
bool wrappers_is_value(const struct term *argument);
/* An argument that so many kernels share that it tells none apart. */
bool wrappers_is_plumbing(const struct term *argument);
