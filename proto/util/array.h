/* Growable arrays, as a pointer and a capacity that the caller keeps. */
#pragma once

#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/*
 * Makes room for `needed` items, and does not zero the new room. Returns 0, or -ENOMEM with the
 * array as it was.
 */
#define ARRAY_RESERVE(items, capacity, needed) \
	((needed) <= (capacity) ? 0 : array_grow(&(items), &(capacity), (needed), sizeof(*(items))))

/* Grows an array for ARRAY_RESERVE. `items_address` is the address of a pointer of any type. */
int array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_bytes);
