/* The spool's labels as the sender takes them, so that a record seldom costs a read from disk. */
#pragma once

#include "client-lib/sender/dictionary.h"
#include "tools/kprofctl/import/spool/spool.h"

struct label_cache;

struct cached_label {
	struct name name;
	struct shape shape;
};

/* Borrows the spool. NULL: out of memory. */
struct label_cache *label_cache_new(struct spool *spool);
/* *out lives until the next call. */
int label_cache_find(struct label_cache *cache, uint64_t number, struct cached_label **out);
void label_cache_free(struct label_cache *cache);
