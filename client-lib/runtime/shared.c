#include "client-lib/runtime/shared.h"

#include <errno.h>

#include "proto/clock.h"

struct shared shared;

void shared_init(void)
{
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&shared.work, &attributes);
	pthread_cond_init(&shared.answer, &attributes);
	pthread_condattr_destroy(&attributes);
}

void shared_lock(void)
{
	pthread_mutex_lock(&shared.lock);
}

void shared_unlock(void)
{
	pthread_mutex_unlock(&shared.lock);
}

bool shared_wait(pthread_cond_t *condition, uint64_t deadline_ns)
{
	struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / SECOND_NS),
				    .tv_nsec = (long)(deadline_ns % SECOND_NS)};
	/* A thread that was cancelled here would end with the lock held. */
	int cancelling;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	int rc = pthread_cond_timedwait(condition, &shared.lock, &deadline);
	pthread_setcancelstate(cancelling, NULL);
	return rc != ETIMEDOUT;
}

void shared_rouse(void)
{
	if (!shared.process.roused)
		pthread_cond_signal(&shared.work);
	shared.process.roused = true;
}

bool shared_reserve(size_t bytes)
{
	if (shared.process.held_bytes + bytes > shared.settings.options.buffer_bytes)
		return false;
	shared.process.held_bytes += bytes;
	return true;
}
