/* Grows an array by doubling its capacity. */
#include "proto/util/array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_bytes)
{
	size_t grown = *capacity ? *capacity * 2 : 8;
	if (grown < needed)
		grown = needed;

	void *items;
	memcpy(&items, items_address, sizeof(items));
	items = reallocarray(items, grown, item_bytes);
	if (!items)
		return -ENOMEM;
	memcpy(items_address, &items, sizeof(items));
	*capacity = grown;
	return 0;
}
