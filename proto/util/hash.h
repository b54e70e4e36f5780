/*
 * Includes uthash, set up so that a failed allocation does not exit: check HASH_ADDED after each
 * HASH_ADD. xxHash is inlined, so it needs no library.
 */
#pragma once

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
/* On Arm, xxHash 0.8.1 would read through a cast that breaks strict aliasing. This is memcpy. */
#define XXH_FORCE_MEMORY_ACCESS 0
#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>

#define HASH_ADDED(item) ((item)->hh.tbl != NULL)

/* Empties the table and passes each item to `release`. */
#define HASH_RELEASE(head, release)                              \
	do {                                                     \
		__typeof__(head) item_ = (head);                 \
		HASH_CLEAR(hh, head);                            \
		while (item_) {                                  \
			__typeof__(head) next_ = item_->hh.next; \
			release(item_);                          \
			item_ = next_;                           \
		}                                                \
	} while (0)
