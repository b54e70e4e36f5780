#include "client-lib/buffer/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client-lib/buffer/chunk_writer.h"
#include "client-lib/process/early_send.h"
#include "client-lib/process/runtime.h"
#include "client-lib/process/shared.h"

/* A thread's chunks grow while it fills them, so that many quiet threads take little. */
#define MIN_CHUNK_BYTES (2U << 10)
#define MIN_CHUNKS_IN_CAP 16

struct recorder {
	/* IN_USE while its thread writes. At other times anyone may take the chunk. */
	struct chunk *_Atomic slot;
	/* Its thread is to queue the chunk when it leaves. Cleared only under the lock. */
	atomic_bool wanted;
	struct recorder *prev;
	struct recorder *next;

	/* Only its thread uses the rest. */
	size_t chunk_bytes;
	struct chunk_writer writer;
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
		chunk = recorder->writer.chunk;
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
	struct recorder *recorder = shared_allocate(sizeof(*recorder));
	if (recorder)
		memset(recorder, 0, sizeof(*recorder));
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
	recorder->writer.chunk = chunk;
	recorder->writer.visit++;
	return recorder;
}

static __attribute__((noinline)) void hand_over(struct recorder *recorder)
{
	shared_lock();
	if (recorder->writer.chunk) {
		chunk_queue(recorder->writer.chunk);
		early_send_request();
	}
	recorder->writer.chunk = NULL;
	recorder->wanted = false;
	shared_unlock();
}

void recorder_leave(struct recorder *recorder)
{
	if (!recorder)
		return;
	if (atomic_load_explicit(&recorder->wanted, memory_order_relaxed))
		hand_over(recorder);
	atomic_store_explicit(&recorder->slot, recorder->writer.chunk, memory_order_release);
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
	const struct chunk *chunk = recorder->writer.chunk;
	bool filled = chunk && chunk->source == shared.process.source;
	size_t bytes = filled ? 2 * recorder->chunk_bytes : recorder->chunk_bytes / 2;
	return bytes < MIN_CHUNK_BYTES ? MIN_CHUNK_BYTES : bytes > most ? most : bytes;
}

static __attribute__((noinline)) bool renew_chunk(struct recorder *recorder, size_t needed_bytes)
{
	int program_errno = errno;
	runtime_start();
	size_t bytes = recorder->chunk_bytes = next_chunk_bytes(recorder);
	if (recorder->writer.chunk)
		hand_over(recorder);
	/* A long name brings its own room, so that it is not copied again for every record. */
	recorder->writer.chunk = chunk_new(needed_bytes > bytes / 2 ? needed_bytes + bytes : bytes);
	if (recorder->writer.chunk) {
		memset(&recorder->writer.cache, 0, sizeof(recorder->writer.cache));
		/* Every collection takes the chunk, so the first record after one comes here. */
		if (shared.process.early_send_listening)
			recorder->wanted = true;
	}
	errno = program_errno;
	return recorder->writer.chunk != NULL;
}

__attribute__((noinline)) int recorder_add(struct recorder *recorder, const struct record *record)
{
	int rc = record_check(record);
	if (rc == 0)
		rc = recorder ? chunk_writer_add(&recorder->writer, record) : -ENOBUFS;
	/* More than once only if another thread changes the identity just then. */
	while (rc > 0)
		rc = renew_chunk(recorder, (size_t)rc) ? chunk_writer_add(&recorder->writer, record)
						       : -ENOBUFS;
	if (rc == 0)
		return 0;
	if (shared.process.closed)
		return -ESHUTDOWN;
	runtime_count_loss_between(record_loss_cause(rc), 1, record->values.start_ns,
				   record->values.start_ns);
	return rc;
}

struct chunk_writer *recorder_chunk_writer(struct recorder *recorder)
{
	return recorder ? &recorder->writer : NULL;
}

__attribute__((flatten)) int recorder_add_one(const struct record *record)
{
	struct recorder *recorder = recorder_enter();
	bool added = recorder && chunk_writer_add_cached(&recorder->writer, record);
	int rc = added ? 0 : recorder_add(recorder, record);
	recorder_leave(recorder);
	return rc;
}
