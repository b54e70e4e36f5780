/* Keeps a source's marks of steps in a ring until the sender has them. */
#include "client-lib/buffer/mark_queue.h"

#include <errno.h>
#include <stdlib.h>

#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"

#define MAX_MARKS 4096
#define RING_BYTES (MAX_MARKS * sizeof(uint64_t))

bool mark_queue_add(struct mark_queue *queue, uint64_t time_ns)
{
	ASSERT_LOCKED();
	if (!queue->times_ns && budget_reserve(RING_BYTES)) {
		queue->times_ns = budget_malloc(RING_BYTES);
		if (!queue->times_ns)
			budget_release(RING_BYTES);
	}
	if (!queue->times_ns || queue->added - queue->sent == MAX_MARKS)
		return false;
	queue->times_ns[queue->added++ % MAX_MARKS] = time_ns;
	return true;
}

int mark_queue_send(struct mark_queue *queue, struct sender *sender)
{
	lock_acquire();
	struct mark_queue seen = *queue;
	lock_release();
	if (seen.sent == seen.added)
		return 0;
	int rc = 0;
	while (seen.sent < seen.added &&
	       (rc = sender_add_step_mark(sender, seen.times_ns[seen.sent % MAX_MARKS])) == 0)
		seen.sent++;
	lock_acquire();
	queue->sent = seen.sent;
	lock_release();
	/* The rest can wait, and must not hold back the source's losses or its goodbye. */
	return rc == -ENOBUFS ? 0 : rc;
}

void mark_queue_clear(struct mark_queue *queue)
{
	ASSERT_LOCKED();
	if (queue->times_ns)
		budget_release(RING_BYTES);
	free(queue->times_ns);
	*queue = (struct mark_queue){0};
}
