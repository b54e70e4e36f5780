/* The names and shapes that a connection has defined. All zeros is an empty one. */
#pragma once

#include "daemon/store/format/batch.h"
#include "proto/util/failure.h"

struct dictionary {
	struct batch_name **names;
	size_t name_count;
	size_t name_capacity;
	/* `name` is an index into `names`. */
	struct block_shape *shapes;
	size_t shape_count;
	size_t shape_capacity;
	/* The names as they were sent, and as they are held. */
	size_t sent_bytes;
	size_t held_bytes;
	/* The names before this one are ready for the store. */
	size_t demangled_count;
};

int dictionary_define(struct dictionary *dictionary, const Kprof__Definitions *definitions,
		      struct failure *failure);
void dictionary_release(struct dictionary *dictionary);
/* The memory that it holds. */
size_t dictionary_bytes(const struct dictionary *dictionary);

static inline bool dictionary_is_ready(const struct dictionary *dictionary)
{
	return dictionary->demangled_count == dictionary->name_count;
}

/* Demangles for a short while, and may block. Any thread may call, if no other uses it meanwhile.
 */
int dictionary_demangle_some(struct dictionary *dictionary);

size_t batch_name_bytes(const struct batch_name *name);
void batch_name_unreference(struct batch_name *name);
