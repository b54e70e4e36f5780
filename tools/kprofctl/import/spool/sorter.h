/* Sorts any number of items of one size in a fixed amount of memory: a merge sort on disk. */
#pragma once

#include <stddef.h>

struct sorter;

/* Holds run_items in memory, at least 64. Equal items come out in any order. NULL: no memory. */
struct sorter *sorter_new(size_t item_bytes, size_t run_items,
			  int (*compare)(const void *, const void *));
/* Only before the first sorter_next. */
int sorter_add(struct sorter *sorter, const void *item);
/* Copies out the smallest item that is left. 1, 0 at the end, or a negative errno. */
int sorter_next(struct sorter *sorter, void *item);
void sorter_free(struct sorter *sorter);
