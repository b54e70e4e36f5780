/* Holds pointers to the memory that a forked child has abandoned. */
#include "client-lib/base/inherited.h"

#include <stddef.h>

#include "proto/util/array.h"

void inherited_keep(void *memory)
{
	static void *volatile kept[64];
	static size_t count;
	if (memory)
		kept[count++ % ARRAY_LENGTH(kept)] = memory;
}
