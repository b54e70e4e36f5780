#include "client-lib/runtime/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client-lib/runtime/chunk.h"
#include "client-lib/runtime/runtime.h"
#include "client-lib/runtime/shared.h"
#include "proto/hash.h"

/* A thread's chunks grow while it fills them, so that many quiet threads take little. */
#define MIN_CHUNK_BYTES (2U << 10)
#define MIN_CHUNKS_IN_CAP 16
#define NAME_CACHE_BITS 9
#define NAME_CACHE_WAYS 4

struct recorder {
	/* IN_USE while its thread writes. At other times anyone may take the chunk. */
	struct chunk *_Atomic slot;
	/* The background thread found it in use. Written under the lock. */
	atomic_bool wanted;
	struct recorder *prev;
	struct recorder *next;

	/* Only its thread uses the rest. */
	struct chunk *chunk;
	size_t chunk_bytes;
	/* How often it has entered. */
	uint64_t visit;
	/* The names in that chunk, found by their key and then compared. */
	struct name_copy *names[(1 << NAME_CACHE_BITS) + NAME_CACHE_WAYS - 1];
};

static struct chunk in_use;
#define IN_USE (&in_use)

/* Not _Thread_local, whose first use in a loaded library ends the process if malloc fails. */
static pthread_key_t key;
static bool have_key;

static void end_thread(void *value)
{
	struct recorder *recorder = value;
	shared_lock();
	struct chunk *chunk = recorder->slot;
	if (chunk == IN_USE)
		chunk = recorder->chunk;
	if (chunk)
		chunk_queue(chunk);
	DL_DELETE(shared.process.recorders, recorder);
	shared_unlock();
	free(recorder);
}

int recorders_init(void)
{
	int rc = -pthread_key_create(&key, end_thread);
	have_key = rc == 0;
	return rc;
}

void recorders_forget(void)
{
	if (have_key)
		pthread_setspecific(key, NULL);
}

static __attribute__((noinline)) struct recorder *begin_thread(void)
{
	int program_errno = errno;
	struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (recorder && pthread_setspecific(key, recorder) != 0) {
		free(recorder);
		recorder = NULL;
	}
	if (recorder) {
		shared_lock();
		DL_APPEND(shared.process.recorders, recorder);
		shared_unlock();
	}
	errno = program_errno;
	return recorder;
}

struct recorder *recorder_enter(void)
{
	if (!have_key)
		return NULL;
	struct recorder *recorder = pthread_getspecific(key);
	if (!recorder && !(recorder = begin_thread()))
		return NULL;
	struct chunk *chunk = atomic_exchange(&recorder->slot, IN_USE);
	/* A signal handler or an allocator has interrupted this thread's own recording. */
	if (chunk == IN_USE)
		return NULL;
	recorder->chunk = chunk;
	recorder->visit++;
	return recorder;
}

static __attribute__((noinline)) void hand_over(struct recorder *recorder)
{
	shared_lock();
	if (recorder->chunk)
		chunk_queue(recorder->chunk);
	recorder->chunk = NULL;
	recorder->wanted = false;
	shared_unlock();
}

void recorder_leave(struct recorder *recorder)
{
	if (!recorder)
		return;
	if (atomic_load_explicit(&recorder->wanted, memory_order_relaxed))
		hand_over(recorder);
	atomic_store_explicit(&recorder->slot, recorder->chunk, memory_order_release);
}

bool recorders_collect(bool again)
{
	bool complete = true;
	struct recorder *recorder;
	DL_FOREACH (shared.process.recorders, recorder) {
		if (again && !recorder->wanted)
			continue;
		struct chunk *chunk = recorder->slot;
		bool taken = chunk != IN_USE &&
			     atomic_compare_exchange_strong(&recorder->slot, &chunk, NULL);
		if (taken && chunk)
			chunk_queue(chunk);
		recorder->wanted = !taken;
		complete &= taken;
	}
	return complete;
}

static size_t next_chunk_bytes(const struct recorder *recorder)
{
	size_t most = shared.settings.options.buffer_bytes / MIN_CHUNKS_IN_CAP;
	if (most > CHUNK_MAX_BYTES)
		most = CHUNK_MAX_BYTES;
	const struct chunk *chunk = recorder->chunk;
	bool filled = chunk && chunk->source == shared.process.source;
	size_t bytes = filled ? 2 * recorder->chunk_bytes : recorder->chunk_bytes / 2;
	return bytes < MIN_CHUNK_BYTES ? MIN_CHUNK_BYTES : bytes > most ? most : bytes;
}

static __attribute__((noinline)) bool renew_chunk(struct recorder *recorder, size_t needed_bytes)
{
	int program_errno = errno;
	runtime_start();
	size_t bytes = recorder->chunk_bytes = next_chunk_bytes(recorder);
	if (recorder->chunk)
		hand_over(recorder);
	/* A long name brings its own room, so that it is not copied again for every record. */
	recorder->chunk = chunk_new(needed_bytes > bytes / 2 ? needed_bytes + bytes : bytes);
	if (recorder->chunk)
		memset(recorder->names, 0, sizeof(recorder->names));
	errno = program_errno;
	return recorder->chunk != NULL;
}

static bool has_room(const struct recorder *recorder, size_t bytes)
{
	const struct chunk *chunk = recorder->chunk;
	return chunk && chunk->capacity - chunk->length >= bytes &&
	       chunk->source == atomic_load_explicit(&shared.process.source, memory_order_relaxed);
}

static void *append_entry(struct chunk *chunk, enum entry_type type, size_t bytes)
{
	struct entry *entry = (struct entry *)(chunk->entries + chunk->length);
	*entry = (struct entry){.type = type, .bytes = (uint32_t)bytes};
	chunk->length += bytes;
	/* The background thread was the last to read this memory. */
	if (chunk->capacity - chunk->length > PREFETCH_BYTES)
		__builtin_prefetch(chunk->entries + chunk->length + PREFETCH_BYTES, 1);
	return entry;
}

static uint64_t name_key(const struct event *event)
{
	/* The names of ranges all come from the few buffers of a thread's stack. */
	if (event->kind == KPROF__KIND__KIND_RANGE)
		return XXH3_64bits(event->name, strlen(event->name)) ^ (uintptr_t)event->category;
	return (uintptr_t)event->name;
}

/* The place that has the key, or else one for it. */
static struct name_copy **cache_place(struct recorder *recorder, uint64_t key_value)
{
	struct name_copy **first = &recorder->names[key_value * UINT64_C(0x9e3779b97f4a7c15) >>
						    (64 - NAME_CACHE_BITS)];
	for (struct name_copy **place = first; place < first + NAME_CACHE_WAYS; place++)
		if (!*place || (*place)->key == key_value)
			return place;
	return first;
}

/* The chunk's copy of the name, or NULL. There must be a chunk. */
static struct name_copy *find_name(struct recorder *recorder, const struct event *event,
				   uint64_t key_value)
{
	struct name_copy *copy = *cache_place(recorder, key_value);
	if (!copy || copy->key != key_value || copy->name.kind != event->kind ||
	    copy->name.category != event->category)
		return NULL;
	bool compared = copy->visit == recorder->visit && event->kind != KPROF__KIND__KIND_RANGE;
	if (!compared && strcmp(copy->text, event->name) != 0)
		return NULL;
	copy->visit = recorder->visit;
	return copy;
}

/* Makes a copy of the name in a chunk that has room for the record too. */
static __attribute__((noinline)) int copy_name(struct recorder *recorder, const struct event *event,
					       size_t record_bytes, struct name_copy **out)
{
	size_t length = strnlen(event->name, LIMIT_NAME_BYTES + 1);
	if (length > LIMIT_NAME_BYTES)
		return -E2BIG;
	size_t bytes = (sizeof(struct name_copy) + length + 8) & ~(size_t)7;
	if (!has_room(recorder, bytes + record_bytes) &&
	    !renew_chunk(recorder, bytes + record_bytes))
		return -ENOBUFS;

	struct name_copy *copy = append_entry(recorder->chunk, ENTRY_NAME, bytes);
	copy->key = name_key(event);
	copy->visit = recorder->visit;
	copy->name = (struct name){.kind = event->kind,
				   .length = (uint32_t)length,
				   .text = copy->text,
				   .category = event->category};
	*(char *)mempcpy(copy->text, event->name, length) = '\0';
	*out = *cache_place(recorder, copy->key) = copy;
	return 0;
}

static int add(struct recorder *recorder, const struct event *event)
{
	int rc = event_check(event);
	if (rc < 0 || !recorder)
		return rc < 0 ? rc : -ENOBUFS;
	size_t metric_bytes = event->metric_count * sizeof(*event->metrics);
	size_t bytes = offsetof(struct work_entry, work) + work_bytes(event->kind) + metric_bytes;
	struct name_copy *copy =
		has_room(recorder, bytes) ? find_name(recorder, event, name_key(event)) : NULL;
	if (!copy && (rc = copy_name(recorder, event, bytes, &copy)) < 0)
		return rc;

	struct work_entry *entry = append_entry(recorder->chunk, ENTRY_WORK, bytes);
	entry->name = copy;
	/* Two copies of known sizes, which need no call. */
	if (kind_is_on_host(event->kind))
		memcpy(&entry->work, &event->work, work_bytes(KPROF__KIND__KIND_RANGE));
	else
		entry->work = event->work;
	if (metric_bytes)
		memcpy((uint8_t *)entry + bytes - metric_bytes, event->metrics, metric_bytes);
	recorder->chunk->records++;
	return 0;
}

__attribute__((flatten)) int recorder_add(struct recorder *recorder, const struct event *event)
{
	int rc = add(recorder, event);
	if (rc == 0)
		return 0;
	if (shared.process.closed)
		return -ESHUTDOWN;
	runtime_count_loss(event_loss_cause(rc), 1);
	return rc;
}

__attribute__((flatten)) int recorder_add_one(const struct event *event)
{
	struct recorder *recorder = recorder_enter();
	int rc = recorder_add(recorder, event);
	recorder_leave(recorder);
	return rc;
}
