/* Reads the names that the cache lacks, and keeps its size bounded. */
#include "daemon/store/steps/name_meanings.h"

#include <errno.h>
#include <string.h>

#include "proto/util/hash.h"

/* These take about 3 MB. With more, the cache starts afresh. */
#define MAX_CACHED_NAMES 32768

struct cached_meaning {
	int64_t id;
	struct name_meaning meaning;
	UT_hash_handle hh;
};

static struct name_meaning read_meaning(struct store *store, const struct block_name *name)
{
	struct db *db = &store->db;
	struct name_meaning meaning = {.role = ROLE_NONE};
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT name, hash FROM names WHERE id = ?", DB_INT(name->id));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	if (text)
		meaning.name = timeline_name_of(name->kind, text, db_unsigned(query, 1),
						store->class_patterns);
	bool is_range = text && name->kind == KPROF__KIND__KIND_RANGE;
	int mark = is_range ? mark_kind_of_range(text) : -1;
	if (mark >= 0) {
		meaning.role = ROLE_MARK;
		meaning.mark = mark;
	} else if (is_range && idle_range_is_loader(text)) {
		meaning.role = ROLE_LOADER;
	} else if (name->kind == KPROF__KIND__KIND_SYNC) {
		meaning.role = ROLE_SYNC;
	}
	sqlite3_reset(query);
	return meaning;
}

void name_meanings_check(struct name_meanings *cache, const struct store *store)
{
	if (cache->epoch == store->epoch &&
	    strcmp(cache->class_patterns, store->class_patterns) == 0)
		return;
	name_meanings_release(cache);
	cache->epoch = store->epoch;
	memcpy(cache->class_patterns, store->class_patterns, sizeof(cache->class_patterns));
}

struct name_meaning name_meanings_get(struct name_meanings *cache, struct store *store,
				      const struct block_name *name)
{
	struct cached_meaning *cached;
	HASH_FIND(hh, cache->names, &name->id, sizeof(name->id), cached);
	if (cached)
		return cached->meaning;
	struct name_meaning meaning = read_meaning(store, name);
	if (HASH_COUNT(cache->names) == MAX_CACHED_NAMES)
		name_meanings_release(cache);
	/* A failure ends the epoch, so a meaning that could not be read is never used again. */
	cached = calloc(1, sizeof(*cached));
	if (cached) {
		cached->id = name->id;
		cached->meaning = meaning;
		HASH_ADD(hh, cache->names, id, sizeof(cached->id), cached);
	}
	if (!cached || !HASH_ADDED(cached)) {
		free(cached);
		db_check(&store->db, -ENOMEM);
	}
	return meaning;
}

void name_meanings_release(struct name_meanings *cache)
{
	HASH_RELEASE(cache->names, free);
}
