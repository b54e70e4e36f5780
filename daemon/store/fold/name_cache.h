/* What the fold needs to know of names, so that it reads each of them once. */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/store/fold/id_map.h"
#include "daemon/store/write/internal.h"

struct cached_name {
	enum kernel_class class;
	uint64_t hash;
	char text[];
};

/* All zeros is an empty one. Release it after a rollback, and when the class patterns change. */
struct name_cache {
	struct id_map names;
	size_t bytes;
};

/*
 * Returns the name, which is valid until the next call. Returns NULL if the store lacks it, or
 * after a failure, which sticks in store->db.
 */
const struct cached_name *name_cache_find(struct name_cache *cache, struct store *store,
					  int64_t id);
void name_cache_release(struct name_cache *cache);
