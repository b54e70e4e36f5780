/*
 * The names and shapes that a connection has defined since its last reset. Its batches refer to
 * them by number, so a batch costs the same however many names it has.
 *
 * The event loop appends while the writer reads earlier entries. So entries lie in pages, and never
 * move. The writer takes the counts from a batch.
 */
#pragma once

#include "daemon/store/format/block.h"

#define DEFINITIONS_PER_PAGE 128

struct defined_name {
	char *text;
	/* It is NULL if the text is stored as it is. */
	char *demangled;
	char *category;
	Kprof__Kind kind;
	/* Only the writer thread may use the id. It is valid while names.c gives this epoch. */
	int64_t id;
	uint64_t epoch;
};

struct definitions {
	struct defined_name *name_pages[LIMIT_DICTIONARY_NAMES / DEFINITIONS_PER_PAGE];
	/* A shape's `name` is the number of a defined name. */
	struct block_shape *shape_pages[LIMIT_DICTIONARY_SHAPES / DEFINITIONS_PER_PAGE];
	/* Only the event loop's thread may use the rest. The last two are set at the next reset. */
	unsigned references;
	size_t name_count;
	size_t bytes;
};

static inline struct defined_name *definitions_name(const struct definitions *definitions,
						    size_t number)
{
	return &definitions
			->name_pages[number / DEFINITIONS_PER_PAGE][number % DEFINITIONS_PER_PAGE];
}

static inline const struct block_shape *definitions_shape(const struct definitions *definitions,
							  size_t number)
{
	return &definitions
			->shape_pages[number / DEFINITIONS_PER_PAGE][number % DEFINITIONS_PER_PAGE];
}
