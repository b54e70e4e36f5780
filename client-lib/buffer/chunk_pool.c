/* Allocates and frees chunks, and keeps the spare ones. */
#include "client-lib/buffer/chunk_pool.h"

#include <stdlib.h>
#include <utlist.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"

/* With no spare chunks, a CUPTI record takes nearly half as long again. */
#define MAX_SPARES 16

/* Both change under the lock. Spares still count against the budget. */
static struct chunk *spares;
static atomic_size_t spare_count;

static struct chunk *take_spare(void)
{
	lock_acquire();
	struct chunk *chunk = spares;
	if (chunk) {
		spares = chunk->next;
		spare_count--;
	}
	lock_release();
	return chunk;
}

static struct chunk *allocate(size_t capacity)
{
	/* A compiler may read all of a last entry that is cut short. */
	struct chunk *chunk =
		budget_malloc(sizeof(*chunk) + capacity + sizeof(struct record_entry));
	if (!chunk)
		return NULL;
	lock_acquire();
	bool granted = budget_reserve(capacity);
	lock_release();
	if (granted)
		return chunk;
	free(chunk);
	return NULL;
}

struct chunk *chunk_pool_acquire(size_t capacity)
{
	/* Both are asked first without the lock, so that threads do not queue up for a refusal. */
	struct chunk *chunk = capacity == CHUNK_MAX_BYTES && spare_count ? take_spare() : NULL;
	if (!chunk && budget_has_room(capacity))
		chunk = allocate(capacity);
	if (chunk)
		*chunk = (struct chunk){.capacity = capacity};
	return chunk;
}

static void free_chunk(struct chunk *chunk)
{
	budget_release(chunk->capacity);
	free(chunk);
}

void chunk_pool_release(struct chunk *chunk)
{
	lock_acquire();
	bool kept = chunk->capacity == CHUNK_MAX_BYTES && spare_count < MAX_SPARES &&
		    !budget_is_half_used();
	if (kept) {
		LL_PREPEND(spares, chunk);
		spare_count++;
	}
	lock_release();
	if (!kept)
		free_chunk(chunk);
}

void chunk_pool_trim(void)
{
	if (!budget_is_half_used())
		return;
	lock_acquire();
	struct chunk *taken = spares;
	spares = NULL;
	spare_count = 0;
	lock_release();
	struct chunk *chunk, *next;
	LL_FOREACH_SAFE (taken, chunk, next)
		free_chunk(chunk);
}

void chunk_pool_after_fork(void)
{
	inherited_keep(spares);
	spares = NULL;
	spare_count = 0;
}
