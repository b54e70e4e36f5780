/* Begins, retires and removes the sources of this process, and gives each its chunks and losses. */
#include "client-lib/process/source_list.h"

#include <errno.h>
#include <string.h>
#include <utlist.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/lock.h"
#include "client-lib/buffer/chunk_pool.h"
#include "client-lib/buffer/chunk_queue.h"
#include "client-lib/collectives/matching.h"

/* It needs the lock, and a forked child keeps it. */
static struct identity identity;

/* A forked child starts with zeros. What is not atomic needs the lock. */
static struct {
	struct source *sources;
	atomic_bool closed;
	struct loss_counter unattributed;
	uint32_t span_count;
	bool span_open;
	uint64_t span_from_ns;
} list;

struct identity *source_list_identity(void)
{
	ASSERT_LOCKED();
	return &identity;
}

static bool has_connection_to_spare(void)
{
	size_t count = 0;
	for (const struct source *source = list.sources; source; source = source->next)
		if (++count > SOURCE_MAX_RETIRED_CONNECTIONS)
			return false;
	return true;
}

struct source *source_list_present(void)
{
	ASSERT_LOCKED();
	if (chunk_present_source || list.closed)
		return chunk_present_source;
	struct source *source = source_new(&identity);
	if (!source)
		return NULL;
	if (has_connection_to_spare())
		source_announce(source, NULL);
	DL_APPEND(list.sources, source);
	if (list.span_open)
		span_queue_open(&source->spans, list.span_count - 1, list.span_from_ns);
	chunk_present_source = source;
	return source;
}

static void count_for_source(void *context, struct lost_records lost)
{
	struct source *source = context;
	loss_counter_add(&source->lost, lost);
}

static void attribute_losses(struct source *source)
{
	ASSERT_LOCKED();
	loss_counter_take(&list.unattributed, count_for_source, source);
}

void source_list_retire_present(void)
{
	ASSERT_LOCKED();
	if (chunk_present_source)
		attribute_losses(chunk_present_source);
	chunk_present_source = NULL;
}

void source_list_close(void)
{
	list.closed = true;
	source_list_retire_present();
}

bool source_list_is_empty(void)
{
	ASSERT_LOCKED();
	return !list.sources;
}

uint32_t source_list_open_span(uint64_t from_ns)
{
	ASSERT_LOCKED();
	list.span_open = true;
	list.span_from_ns = from_ns;
	struct source *present = chunk_present_source;
	if (present)
		span_queue_open(&present->spans, list.span_count, from_ns);
	return list.span_count++;
}

void source_list_close_span(uint64_t to_ns)
{
	ASSERT_LOCKED();
	list.span_open = false;
	for (struct source *source = list.sources; source; source = source->next)
		span_queue_close(&source->spans, to_ns);
}

void source_list_after_fork(void)
{
	for (struct source *source = list.sources; source; source = source->next)
		if (source->sender)
			sender_disown(source->sender);
	inherited_keep(list.sources);
	memset(&list, 0, sizeof(list));
	chunk_present_source = NULL;
}

bool source_list_is_closed(void)
{
	return list.closed;
}

void source_list_count_loss(struct lost_records lost)
{
	loss_counter_add(&list.unattributed, lost);
}

bool source_list_has_losses(void)
{
	return !loss_counter_is_empty(&list.unattributed);
}

struct chunk *source_list_new_chunk(size_t capacity)
{
	struct chunk *chunk = chunk_pool_acquire(capacity);
	if (!chunk)
		return NULL;
	lock_acquire();
	chunk->source = source_list_present();
	if (chunk->source)
		chunk->source->chunks++;
	lock_release();
	if (chunk->source)
		return chunk;
	chunk_pool_release(chunk);
	return NULL;
}

struct source *source_list_after(const struct source *source)
{
	lock_acquire();
	struct source *next = source ? source->next : list.sources;
	lock_release();
	return next;
}

void source_list_read_chunks(void)
{
	for (struct chunk *chunk = chunk_queue_take_all(), *next; chunk; chunk = next) {
		next = chunk->next;
		source_read_chunk(chunk);
		chunk->source->chunks--;
		chunk_pool_release(chunk);
	}
	chunk_pool_trim();
}

static int seal_one(struct source *source, const struct tracing_status *status, enum seal seal)
{
	if (source->said_goodbye)
		return 0;
	if (!source_sender(source))
		return -ENOMEM;
	lock_acquire();
	bool present = source == chunk_present_source;
	if (present || list.closed)
		attribute_losses(source);
	bool newest = !source->next;
	lock_release();
	bool ends = !present && source->chunks == 0;
	/* NCCL's calls belong to the process, so those that still wait go on to the next source. */
	if (newest)
		matching_send(source->sender, ends && list.closed ? SEAL_GOODBYE : seal);
	int rc = communicators_send(source->sender, &source->communicators_sent);
	return rc < 0 ? rc : source_seal(source, status, ends ? SEAL_GOODBYE : seal);
}

bool source_list_seal(const struct tracing_status *status, enum seal seal)
{
	bool sealed = true;
	for (struct source *source = NULL; (source = source_list_after(source));)
		sealed &= seal_one(source, status, seal) == 0;
	return sealed;
}

void source_list_remove(struct source *source)
{
	/* A child that is forked meanwhile finds the socket only while the source is listed. */
	source_drop_sender(source);
	lock_acquire();
	DL_DELETE(list.sources, source);
	span_queue_clear(&source->spans);
	mark_queue_clear(&source->marks);
	lock_release();
	source_free(source);
}
