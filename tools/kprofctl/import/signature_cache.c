#include "tools/kprofctl/import/label_cache.h"

#include <stdlib.h>
#include <string.h>

#define SLOTS 2039U /* a prime, since numbers are offsets and so have patterns */

struct slot {
	uint64_t number; /* 0: free */
	struct cached_label label;
};

struct label_cache {
	struct spool *spool;
	struct slot slots[SLOTS];
	size_t text_bytes;
	char text[LIMIT_NAME_BYTES + LIMIT_TEXT_BYTES + 1];
};

struct label_cache *label_cache_new(struct spool *spool)
{
	struct label_cache *cache = calloc(1, sizeof(*cache));
	if (cache)
		cache->spool = spool;
	return cache;
}

static const char *keep_text(struct label_cache *cache, const void *text, size_t bytes)
{
	cache->text_bytes += bytes;
	return bytes ? memcpy(cache->text + cache->text_bytes - bytes, text, bytes) : NULL;
}

static int load(struct label_cache *cache, uint64_t number, struct slot *slot)
{
	struct spool_label label;
	int rc = spool_find_label(cache->spool, number, &label);
	if (rc < 0)
		return rc;
	size_t category_bytes = label.category ? strlen(label.category) + 1 : 0;
	if (cache->text_bytes + label.name_bytes + category_bytes > sizeof(cache->text)) {
		memset(cache->slots, 0, sizeof(cache->slots));
		cache->text_bytes = 0;
	}
	*slot = (struct slot){.number = number, .label.shape = label.shape};
	slot->label.name.kind = label.kind;
	slot->label.name.length = (uint32_t)label.name_bytes;
	slot->label.name.text = keep_text(cache, label.name, label.name_bytes);
	slot->label.name.category = keep_text(cache, label.category, category_bytes);
	return 0;
}

int label_cache_find(struct label_cache *cache, uint64_t number, struct cached_label **out)
{
	struct slot *slot = &cache->slots[number % SLOTS];
	*out = &slot->label;
	return slot->number == number ? 0 : load(cache, number, slot);
}

void label_cache_free(struct label_cache *cache)
{
	free(cache);
}
