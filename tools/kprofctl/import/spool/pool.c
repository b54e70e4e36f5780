/* Appends strings to a scratch file, and finds recent repeats in a table of their hashes. */
#include "tools/kprofctl/import/spool/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/hash.h"
#include "tools/kprofctl/import/io/scratch.h"

#define SLOTS 8192U

struct slot {
	XXH128_hash_t hash;
	uint64_t number; /* 0: free */
};

struct pool {
	/* Each string follows its length, and its number is its offset. */
	struct scratch disk;
	size_t used_slots;
	struct slot slots[SLOTS];
};

struct pool *pool_new(void)
{
	return calloc(1, sizeof(struct pool));
}

static struct slot *find_slot(struct pool *pool, XXH128_hash_t hash)
{
	size_t at = hash.low64 % SLOTS;
	while (pool->slots[at].number && !XXH128_isEqual(pool->slots[at].hash, hash))
		at = (at + 1) % SLOTS;
	return &pool->slots[at];
}

int pool_put(struct pool *pool, const void *bytes, size_t length, uint64_t *number)
{
	if (pool->used_slots == SLOTS / 4 * 3) {
		memset(pool->slots, 0, sizeof(pool->slots));
		pool->used_slots = 0;
	}
	XXH128_hash_t hash = XXH3_128bits(bytes, length);
	struct slot *slot = find_slot(pool, hash);
	if (!slot->number) {
		uint64_t offset = scratch_size(&pool->disk) + sizeof(length);
		int rc = scratch_append(&pool->disk, &length, sizeof(length));
		if (rc == 0)
			rc = scratch_append(&pool->disk, bytes, length);
		if (rc < 0)
			return rc;
		*slot = (struct slot){hash, offset};
		pool->used_slots++;
	}
	*number = slot->number;
	return 0;
}

int pool_get(const struct pool *pool, uint64_t number, struct buffer *out)
{
	size_t length;
	int rc = scratch_read(&pool->disk, number - sizeof(length), &length, sizeof(length));
	if (rc < 0)
		return rc;
	buffer_clear(out);
	if (!buffer_reserve(out, length))
		return -ENOMEM;
	out->length = length;
	return scratch_read(&pool->disk, number, out->data, length);
}

void pool_free(struct pool *pool)
{
	if (pool)
		scratch_release(&pool->disk);
	free(pool);
}
