/* Remembers what the search for steps makes of each name, since reading a long name is slow. */
#pragma once

#include "daemon/steps/timeline.h"
#include "daemon/store/write/internal.h"

enum host_role {
	ROLE_NONE,
	ROLE_MARK,
	ROLE_LOADER,
	ROLE_SYNC,
};

struct name_meaning {
	struct timeline_name name;
	/* This says what a record of the host is. With ROLE_MARK, it is a mark of the given kind.
	 */
	enum host_role role;
	enum mark_kind mark;
};

/* All zeros is an empty cache. */
struct name_meanings {
	struct cached_meaning *names;
	/* The meanings hold for this epoch of the store, and for these classes. */
	uint64_t epoch;
	char class_patterns[CLASS_PATTERNS_BYTES];
};

/* Empties the cache if the store's names or classes have changed. Call it before each search. */
void name_meanings_check(struct name_meanings *cache, const struct store *store);
/* Returns the meaning of a block's name. Errors stick in store->db. */
struct name_meaning name_meanings_get(struct name_meanings *cache, struct store *store,
				      const struct block_name *name);
void name_meanings_release(struct name_meanings *cache);
