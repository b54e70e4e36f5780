/* Reads names and finds their classes. A committed id never stands for another name. */
#include "daemon/store/fold/name_cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A cache that has grown past this starts again. */
#define MAX_BYTES (16U << 20)

void name_cache_release(struct name_cache *cache)
{
	id_map_release(&cache->names, free);
	cache->bytes = 0;
}

static struct cached_name *add(struct name_cache *cache, int64_t id, const char *text)
{
	if (cache->bytes > MAX_BYTES)
		name_cache_release(cache);
	size_t text_bytes = strlen(text) + 1;
	struct cached_name *name = malloc(sizeof(*name) + text_bytes);
	if (!name || id_map_add(&cache->names, (uint64_t)id, name) < 0) {
		free(name);
		return NULL;
	}
	memcpy(name->text, text, text_bytes);
	cache->bytes += sizeof(*name) + text_bytes;
	return name;
}

const struct cached_name *name_cache_find(struct name_cache *cache, struct store *store, int64_t id)
{
	struct cached_name *name = id_map_find(&cache->names, (uint64_t)id);
	if (name)
		return name;

	struct db *db = &store->db;
	sqlite3_stmt *query = DB_QUERY(db, "SELECT hash, name FROM names WHERE id = ?", DB_INT(id));
	const char *text = db_row(db, query) ? db_text(db, query, 1) : NULL;
	name = text ? add(cache, id, text) : NULL;
	if (name) {
		name->hash = db_unsigned(query, 0);
		name->class = kernel_class_of(store->class_patterns, text);
	} else if (text) {
		db_check(db, -ENOMEM);
	}
	sqlite3_reset(query);
	return name;
}
