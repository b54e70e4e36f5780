/* Counts the bytes that the library holds against its limit. */
#include "client-lib/buffer/budget.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "client-lib/base/backoff.h"
#include "client-lib/base/lock.h"

static size_t limit_bytes;
static atomic_size_t held_bytes;
static struct backoff malloc_backoff;

void budget_set_limit(size_t bytes)
{
	ASSERT_LOCKED();
	limit_bytes = bytes;
}

size_t budget_limit_bytes(void)
{
	return limit_bytes;
}

bool budget_has_room(size_t bytes)
{
	return held_bytes + bytes <= limit_bytes;
}

bool budget_is_half_used(void)
{
	return held_bytes >= limit_bytes / 2;
}

bool budget_reserve(size_t bytes)
{
	ASSERT_LOCKED();
	if (!budget_has_room(bytes))
		return false;
	held_bytes += bytes;
	return true;
}

void budget_resize(size_t old_bytes, size_t new_bytes)
{
	held_bytes += new_bytes - old_bytes;
}

void budget_release(size_t bytes)
{
	held_bytes -= bytes;
}

void *budget_malloc(size_t bytes)
{
	if (backoff_is_waiting(&malloc_backoff))
		return NULL;
	void *memory = malloc(bytes);
	backoff_note(&malloc_backoff, memory != NULL);
	return memory;
}

void budget_after_fork(void)
{
	held_bytes = 0;
	backoff_note(&malloc_backoff, true);
}
