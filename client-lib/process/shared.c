#include "client-lib/process/shared.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/steady.h"

struct shared shared;

void shared_init(void)
{
	steady_init(&shared.work);
	steady_init(&shared.answer);
}

void shared_lock(void)
{
	pthread_mutex_lock(&shared.lock);
}

void shared_unlock(void)
{
	pthread_mutex_unlock(&shared.lock);
}

void *shared_allocate(size_t bytes)
{
	/* A malloc that fails makes several system calls first. */
	if (backoff_is_waiting(&shared.process.memory_backoff))
		return NULL;
	void *memory = malloc(bytes);
	backoff_note(&shared.process.memory_backoff, memory != NULL);
	return memory;
}

bool shared_wait(pthread_cond_t *condition, uint64_t deadline_ns)
{
	/* A thread that was cancelled here would end with the lock held. */
	int cancelling;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	int rc = steady_wait(condition, &shared.lock, deadline_ns);
	pthread_setcancelstate(cancelling, NULL);
	return rc != ETIMEDOUT;
}

void shared_wake(void)
{
	if (!shared.process.woken)
		pthread_cond_signal(&shared.work);
	shared.process.woken = true;
}

bool shared_reserve(size_t bytes)
{
	if (shared.process.held_bytes + bytes > shared.settings.options.buffer_bytes)
		return false;
	shared.process.held_bytes += bytes;
	return true;
}
