/* The names and shapes that a connection has defined. A struct of all zeros is an empty one. */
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
	/* These count the names' bytes as they were sent, and as they are held after demangling. */
	size_t sent_bytes;
	size_t held_bytes;
	/* The names before this one are ready for the store. */
	size_t demangled_count;
};

/*
 * Adds a client's definitions. Returns 0, -ENOMEM, -EBADMSG for a malformed one, or -E2BIG for one
 * over a limit.
 */
int dictionary_define(struct dictionary *dictionary, const Kprof__Definitions *definitions,
		      struct failure *failure);
void dictionary_release(struct dictionary *dictionary);
/* Returns the memory that the dictionary holds. */
size_t dictionary_bytes(const struct dictionary *dictionary);

/* Returns whether all names are demangled, so that batches may use them. */
static inline bool dictionary_is_ready(const struct dictionary *dictionary)
{
	return dictionary->demangled_count == dictionary->name_count;
}

/*
 * Demangles names for a short while, and may block. The dictionary must not be ready yet. Any
 * thread may call this while no other uses the dictionary. Returns 0 or -ENOMEM.
 */
int dictionary_demangle_some(struct dictionary *dictionary);

/* Returns the memory that one name holds. */
size_t batch_name_bytes(const struct batch_name *name);
/* Drops one reference to a name, and frees it with the last. Only the loop's thread may call. */
void batch_name_unreference(struct batch_name *name);
