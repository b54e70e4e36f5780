#include "client-lib/runtime/chunk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "client-lib/runtime/shared.h"
#include "client-lib/runtime/source.h"

/* The background thread is woken early once this share of the cap waits for it. */
#define ROUSING_SHARE 64
/* Kept, since malloc would give their pages back and fault them in again. */
#define MAX_SPARES 16

static struct chunk *take_spare(void)
{
	shared_lock();
	struct chunk *chunk = shared.process.spare_chunks;
	struct source *source = chunk ? source_present() : NULL;
	if (source) {
		shared.process.spare_chunks = chunk->next;
		shared.process.spare_count--;
		source->chunks++;
		*chunk = (struct chunk){.source = source, .capacity = CHUNK_MAX_BYTES};
	}
	shared_unlock();
	return source ? chunk : NULL;
}

static void free_chunk(struct chunk *chunk)
{
	shared.process.held_bytes -= chunk->capacity;
	free(chunk);
}

static bool has_memory_to_spare(void)
{
	return shared.process.held_bytes < shared.settings.options.buffer_bytes / 2;
}

static void retire(struct chunk *chunk)
{
	chunk->source->chunks--;
	shared_lock();
	bool kept = chunk->capacity == CHUNK_MAX_BYTES && shared.process.spare_count < MAX_SPARES &&
		    has_memory_to_spare();
	if (kept) {
		LL_PREPEND(shared.process.spare_chunks, chunk);
		shared.process.spare_count++;
	}
	shared_unlock();
	if (!kept)
		free_chunk(chunk);
}

static void free_spares(void)
{
	shared_lock();
	struct chunk *spares = shared.process.spare_chunks;
	shared.process.spare_chunks = NULL;
	shared.process.spare_count = 0;
	shared_unlock();
	struct chunk *chunk, *next;
	LL_FOREACH_SAFE (spares, chunk, next)
		free_chunk(chunk);
}

struct chunk *chunk_new(size_t capacity)
{
	/* Both are asked first without the lock, so that threads do not queue up for a refusal. */
	struct chunk *spare =
		capacity == CHUNK_MAX_BYTES && shared.process.spare_count ? take_spare() : NULL;
	if (spare)
		return spare;
	if (shared.process.held_bytes + capacity > shared.settings.options.buffer_bytes)
		return NULL;
	/* A compiler may read all of a last entry that is cut short. */
	struct chunk *chunk = malloc(sizeof(*chunk) + capacity + sizeof(struct work));
	if (!chunk)
		return NULL;

	shared_lock();
	struct source *source = source_present();
	bool granted = source && shared_reserve(capacity);
	if (granted)
		source->chunks++;
	shared_unlock();
	if (!granted) {
		free(chunk);
		return NULL;
	}
	*chunk = (struct chunk){.source = source, .capacity = capacity};
	return chunk;
}

void chunk_queue(struct chunk *chunk)
{
	DL_APPEND(shared.process.chunks, chunk);
	shared.process.waiting_bytes += chunk->capacity;
	if (shared.process.waiting_bytes >= shared.settings.options.buffer_bytes / ROUSING_SHARE)
		shared_rouse();
}

static void send_work(struct sender *sender, const struct work_entry *entry)
{
	const struct work *work = &entry->work;
	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_START] = work->start_ns;
	values[COLUMN_DURATION] = work->end_ns - work->start_ns;
	values[COLUMN_CORRELATION] = work->correlation;
	struct name *name = &entry->name->name;
	bool on_host = kind_is_on_host(name->kind);
	if (on_host) {
		values[COLUMN_THREAD] = work->thread;
		values[COLUMN_DEPTH] = work->depth;
		values[COLUMN_SELF] = work->self_ns;
	} else {
		values[COLUMN_DEVICE] = work->device;
		values[COLUMN_STREAM] = work->stream;
		values[COLUMN_BYTES] = work->bytes;
		values[COLUMN_GRAPH] = work->graph;
	}
	size_t own_bytes = offsetof(struct work_entry, work) + work_bytes(name->kind);
	const struct kprof_metric *metrics = (const void *)((const uint8_t *)entry + own_bytes);
	sender_add_measured(sender, name, on_host ? &shape_none : &work->shape, values, metrics,
			    (entry->entry.bytes - own_bytes) / sizeof(*metrics));
}

static void deliver(struct chunk *chunk)
{
	struct sender *sender = source_sender(chunk->source);
	if (!sender) {
		chunk->source->lost[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL] += chunk->records;
		return;
	}
	for (size_t offset = 0; offset < chunk->length;) {
		const struct entry *entry = (const struct entry *)(chunk->entries + offset);
		__builtin_prefetch(chunk->entries + MIN(offset + PREFETCH_BYTES, chunk->length));
		if (entry->type == ENTRY_WORK)
			send_work(sender, (const struct work_entry *)entry);
		offset += entry->bytes;
	}
	source_settle_bytes(chunk->source);
	/* The daemon can take the first batches while the later ones are made. */
	if (sender_progress(sender).writing)
		sender_poll(sender, 0);
}

void chunks_deliver(void)
{
	shared_lock();
	struct chunk *chunk = shared.process.chunks;
	shared.process.chunks = NULL;
	shared.process.waiting_bytes = 0;
	shared_unlock();

	while (chunk) {
		struct chunk *next = chunk->next;
		deliver(chunk);
		retire(chunk);
		chunk = next;
	}
	if (!has_memory_to_spare())
		free_spares();
}
