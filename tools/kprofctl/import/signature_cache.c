/* Keeps signatures in a direct-mapped table, which is emptied when its text space is full. */
#include "tools/kprofctl/import/signature_cache.h"

#include <stdlib.h>
#include <string.h>

#define SLOTS 2039U /* a prime, since numbers are offsets and so have patterns */

struct slot {
	uint64_t number; /* 0: free */
	struct cached_signature signature;
};

struct signature_cache {
	struct spool *spool;
	struct slot slots[SLOTS];
	size_t text_bytes;
	char text[LIMIT_NAME_BYTES + LIMIT_TEXT_BYTES + 1];
};

struct signature_cache *signature_cache_new(struct spool *spool)
{
	struct signature_cache *cache = calloc(1, sizeof(*cache));
	if (cache)
		cache->spool = spool;
	return cache;
}

static const char *keep_text(struct signature_cache *cache, const void *text, size_t bytes)
{
	cache->text_bytes += bytes;
	return bytes ? memcpy(cache->text + cache->text_bytes - bytes, text, bytes) : NULL;
}

static int load(struct signature_cache *cache, uint64_t number, struct slot *slot)
{
	struct spool_signature signature;
	int rc = spool_find_signature(cache->spool, number, &signature);
	if (rc < 0)
		return rc;
	size_t category_bytes = signature.category ? strlen(signature.category) + 1 : 0;
	if (cache->text_bytes + signature.name_bytes + category_bytes > sizeof(cache->text)) {
		memset(cache->slots, 0, sizeof(cache->slots));
		cache->text_bytes = 0;
	}
	*slot = (struct slot){.number = number, .signature.shape = signature.shape};
	slot->signature.name.kind = signature.kind;
	slot->signature.name.length = (uint32_t)signature.name_bytes;
	slot->signature.name.text = keep_text(cache, signature.name, signature.name_bytes);
	slot->signature.name.category = keep_text(cache, signature.category, category_bytes);
	return 0;
}

int signature_cache_find(struct signature_cache *cache, uint64_t number,
			 struct cached_signature **out)
{
	struct slot *slot = &cache->slots[number % SLOTS];
	*out = &slot->signature;
	return slot->number == number ? 0 : load(cache, number, slot);
}

void signature_cache_free(struct signature_cache *cache)
{
	free(cache);
}
