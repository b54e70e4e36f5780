/* The spool's signatures as the sender takes them, so that a record seldom costs a read from disk.
 */
#pragma once

#include "client-lib/sender/dictionary.h"
#include "tools/kprofctl/import/spool/spool.h"

struct signature_cache;

struct cached_signature {
	struct name name;
	struct shape shape;
};

/* Borrows the spool. NULL: out of memory. */
struct signature_cache *signature_cache_new(struct spool *spool);
/* *out lives until the next call. */
int signature_cache_find(struct signature_cache *cache, uint64_t number,
			 struct cached_signature **out);
void signature_cache_free(struct signature_cache *cache);
