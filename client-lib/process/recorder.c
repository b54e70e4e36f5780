/*
 * Gives each thread a chunk to write to, and lets the sender thread take it without stopping the
 * thread. They meet at one atomic pointer, `slot`:
 *
 *    NULL or a chunk  -- recorder_enter -->     IN_USE
 *    IN_USE           -- recorder_leave -->     NULL or a chunk
 *    a chunk          -- recorders_collect -->  NULL
 *
 * If the sender thread finds IN_USE, it sets `wanted`, and the thread queues the chunk itself as it
 * leaves.
 */
#include "client-lib/process/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"
#include "client-lib/buffer/chunk_queue.h"
#include "client-lib/buffer/chunk_writer.h"
#include "client-lib/buffer/early_send.h"
#include "client-lib/process/process.h"
#include "client-lib/process/source_list.h"

/* A thread's chunks grow while it fills them, so that many quiet threads take little. */
#define MIN_CHUNK_BYTES (2U << 10)
#define MIN_CHUNKS_IN_BUDGET 16

struct recorder {
	/* It is IN_USE while its thread writes. At other times anyone may take the chunk. */
	struct chunk *_Atomic slot;
	/* The thread is to queue its chunk when it leaves. It is cleared only under the lock. */
	atomic_bool wanted;
	struct recorder *prev;
	struct recorder *next;

	/* Only its thread uses the rest. */
	size_t chunk_bytes;
	struct chunk_writer writer;
};

/* The list needs the lock. */
static struct recorder *recorders;

static struct chunk in_use;
#define IN_USE (&in_use)

/* _Thread_local would end the process if malloc failed at its first use in a loaded library. */
static pthread_key_t key;
static bool have_key;

static void end_thread(void *value)
{
	struct recorder *recorder = value;
	lock_acquire();
	struct chunk *chunk = recorder->slot;
	if (chunk == IN_USE)
		chunk = recorder->writer.chunk;
	if (chunk)
		chunk_queue_add(chunk);
	DL_DELETE(recorders, recorder);
	lock_release();
	free(recorder);
}

int recorders_init(void)
{
	int rc = -pthread_key_create(&key, end_thread);
	have_key = rc == 0;
	return rc;
}

bool recorders_exist(void)
{
	ASSERT_LOCKED();
	return recorders != NULL;
}

void recorders_after_fork(void)
{
	inherited_keep(recorders);
	recorders = NULL;
	if (have_key)
		pthread_setspecific(key, NULL);
}

static __attribute__((noinline)) struct recorder *begin_thread(void)
{
	int program_errno = errno;
	struct recorder *recorder = budget_malloc(sizeof(*recorder));
	if (recorder)
		memset(recorder, 0, sizeof(*recorder));
	if (recorder && pthread_setspecific(key, recorder) != 0) {
		free(recorder);
		recorder = NULL;
	}
	if (recorder) {
		lock_acquire();
		DL_APPEND(recorders, recorder);
		lock_release();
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
	lock_acquire();
	if (recorder->writer.chunk) {
		chunk_queue_add(recorder->writer.chunk);
		early_send_request();
	}
	recorder->writer.chunk = NULL;
	recorder->wanted = false;
	lock_release();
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
	ASSERT_LOCKED();
	bool complete = true;
	struct recorder *recorder;
	DL_FOREACH (recorders, recorder) {
		if (again && !recorder->wanted)
			continue;
		struct chunk *chunk = recorder->slot;
		bool taken = chunk != IN_USE &&
			     atomic_compare_exchange_strong(&recorder->slot, &chunk, NULL);
		if (taken && chunk)
			chunk_queue_add(chunk);
		recorder->wanted = !taken;
		complete &= taken;
	}
	return complete;
}

static size_t next_chunk_bytes(const struct recorder *recorder)
{
	size_t most = budget_limit_bytes() / MIN_CHUNKS_IN_BUDGET;
	if (most > CHUNK_MAX_BYTES)
		most = CHUNK_MAX_BYTES;
	const struct chunk *chunk = recorder->writer.chunk;
	bool filled = chunk && chunk->source == source_list_peek_present();
	size_t bytes = filled ? 2 * recorder->chunk_bytes : recorder->chunk_bytes / 2;
	if (bytes < MIN_CHUNK_BYTES)
		return MIN_CHUNK_BYTES;
	return bytes < most ? bytes : most;
}

static __attribute__((noinline)) bool renew_chunk(struct recorder *recorder, size_t needed_bytes)
{
	int program_errno = errno;
	process_start();
	size_t bytes = recorder->chunk_bytes = next_chunk_bytes(recorder);
	if (recorder->writer.chunk)
		hand_over(recorder);
	/* A long name brings its own room, so that it is not copied again for every record. */
	recorder->writer.chunk =
		source_list_new_chunk(needed_bytes > bytes / 2 ? needed_bytes + bytes : bytes);
	if (recorder->writer.chunk) {
		memset(&recorder->writer.cache, 0, sizeof(recorder->writer.cache));
		/* Every collection takes the chunk, so the first record after one comes here. */
		if (early_send_is_listening())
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
	/* This loops more than once only if another thread changes the identity just then. */
	while (rc > 0)
		rc = renew_chunk(recorder, (size_t)rc) ? chunk_writer_add(&recorder->writer, record)
						       : -ENOBUFS;
	if (rc == 0)
		return 0;
	if (source_list_is_closed())
		return -ESHUTDOWN;
	process_count_loss(record_loss_cause(rc), 1, record->values.start_ns,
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
