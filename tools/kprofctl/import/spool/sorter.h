/* Sorts any number of items of one size in a fixed amount of memory: a merge sort on disk. */
#pragma once

#include <stddef.h>

struct sorter;

/*
 * Returns a sorter that holds run_items in memory, or NULL if memory runs out. run_items must be at
 * least 64. The sort is not stable.
 */
struct sorter *sorter_new(size_t item_bytes, size_t run_items,
			  int (*compare)(const void *, const void *));

/* Copies an item in. It must not be called after sorter_next. Returns 0 or a negative errno. */
int sorter_add(struct sorter *sorter, const void *item);

/* Copies out the smallest item that is left. Returns 1, 0 at the end, or a negative errno. */
int sorter_next(struct sorter *sorter, void *item);
void sorter_free(struct sorter *sorter);
