/* The names and shapes that a connection has defined. A struct of all zeros is an empty one. */
#pragma once

#include "daemon/store/format/batch.h"
#include "proto/util/failure.h"

struct dictionary {
	/* It is NULL until something is defined. */
	struct definitions *definitions;
	size_t name_count;
	size_t shape_count;
	/* For each shape, this has the bit of its name's enum family. */
	uint8_t *family_bits;
	size_t family_capacity;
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
/* Empties it. Returns how much memory stays in use until the batches that refer to it are gone. */
size_t dictionary_release(struct dictionary *dictionary);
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

/*
 * Drops a reference to definitions, which may be NULL, and frees them with the last. Returns the
 * bytes that were freed. Only the loop's thread may call it.
 */
size_t definitions_unreference(struct definitions *definitions);
