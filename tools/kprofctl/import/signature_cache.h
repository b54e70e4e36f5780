/* Caches the spool's signatures, so that sending a record seldom needs a read from disk. */
#pragma once

#include "client-lib/sender/dictionary.h"
#include "tools/kprofctl/import/spool/spool.h"

struct signature_cache;

struct cached_signature {
	struct name name;
	struct shape shape;
};

/* Returns a cache that borrows the spool, or NULL if memory runs out. */
struct signature_cache *signature_cache_new(struct spool *spool);

/*
 * Sets *out to the signature with that number. It is valid until the next call. Returns 0 or a
 * negative errno.
 */
int signature_cache_find(struct signature_cache *cache, uint64_t number,
			 struct cached_signature **out);
void signature_cache_free(struct signature_cache *cache);
