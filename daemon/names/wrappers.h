/* Wrappers are generic kernels and adaptors whose operation is one of their template arguments. */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/names/syntax.h"

#define WRAPPERS_MAX_DEPTH 6

struct wrapper {
	const char *name;
	/* A short name calls the wrapper this, or leaves it out if this is NULL. */
	const char *short_form;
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
		/* The next layer, or the operation, starts here among those arguments. */
		const char *content;
	} layers[WRAPPERS_MAX_DEPTH]; /* the outermost first */
};

/* Splits a kernel into its wrappers and the operation inside them. */
void wrappers_remove(const struct term *kernel, struct unwrapped *out);
/* Returns whether a template argument is a number or a truth value. */
bool wrappers_is_value(const struct term *argument);
/* Returns whether so many kernels have this template argument that it tells none apart. */
bool wrappers_is_boilerplate(const struct term *argument);
