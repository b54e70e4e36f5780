/* Passes chunks from the program's threads to the sender thread. */
#include "client-lib/buffer/chunk_queue.h"

#include <utlist.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/lock.h"
#include "client-lib/base/wake.h"
#include "client-lib/buffer/budget.h"

/* The sender thread is woken ahead of its timer once this fraction of the budget waits for it. */
#define WAKE_DIVISOR 64

/* All three change under the lock. */
static struct chunk *chunks;
static size_t waiting_bytes;
static atomic_uint_fast64_t total;

void chunk_queue_add(struct chunk *chunk)
{
	ASSERT_LOCKED();
	DL_APPEND(chunks, chunk);
	total++;
	waiting_bytes += chunk->capacity;
	if (waiting_bytes >= budget_limit_bytes() / WAKE_DIVISOR)
		wake_sender_thread();
}

struct chunk *chunk_queue_take_all(void)
{
	lock_acquire();
	struct chunk *taken = chunks;
	chunks = NULL;
	waiting_bytes = 0;
	lock_release();
	return taken;
}

uint64_t chunk_queue_total(void)
{
	return total;
}

void chunk_queue_after_fork(void)
{
	inherited_keep(chunks);
	chunks = NULL;
	waiting_bytes = 0;
	total = 0;
}
