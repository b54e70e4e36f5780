/* Keeps each span of a source until the sender has its end. */
#include "client-lib/buffer/span_queue.h"

#include <stdlib.h>
#include <utlist.h>

#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"

struct span {
	struct span *prev;
	struct span *next;
	uint32_t number;
	uint64_t from_ns;
	/* This is 0 while the span is open. */
	uint64_t to_ns;
	bool start_sent;
};

void span_queue_open(struct span_queue *queue, uint32_t number, uint64_t from_ns)
{
	ASSERT_LOCKED();
	struct span *span = calloc(1, sizeof(*span));
	if (!span || !budget_reserve(sizeof(*span))) {
		free(span);
		return;
	}
	span->number = number;
	span->from_ns = from_ns;
	DL_APPEND(queue->spans, span);
}

void span_queue_close(struct span_queue *queue, uint64_t to_ns)
{
	ASSERT_LOCKED();
	struct span *last = queue->spans ? queue->spans->prev : NULL;
	if (last && !last->to_ns)
		last->to_ns = to_ns;
}

static void remove_first(struct span_queue *queue)
{
	ASSERT_LOCKED();
	struct span *span = queue->spans;
	DL_DELETE(queue->spans, span);
	budget_release(sizeof(*span));
	free(span);
}

int span_queue_send(struct span_queue *queue, struct sender *sender)
{
	for (;;) {
		lock_acquire();
		struct span first = queue->spans ? *queue->spans : (struct span){0};
		lock_release();
		if (!first.from_ns || (!first.to_ns && first.start_sent))
			return 0;
		int rc = sender_add_span(sender, first.number, first.from_ns, first.to_ns);
		if (rc < 0)
			return rc;
		lock_acquire();
		queue->spans->start_sent = true;
		if (first.to_ns)
			remove_first(queue);
		lock_release();
	}
}

void span_queue_clear(struct span_queue *queue)
{
	while (queue->spans)
		remove_first(queue);
}
