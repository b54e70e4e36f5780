/* Condition variables whose deadlines are on the steady clock. */
#pragma once

#include <pthread.h>

#include "proto/util/clock.h"

static inline void steady_init(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

/*
 * Waits until a signal or until clock_steady_ns reaches `due_ns`. The caller holds `lock`. Returns
 * 0 or ETIMEDOUT, which is positive as in pthreads.
 */
static inline int steady_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t due_ns)
{
	struct timespec due = {(time_t)(due_ns / SECOND_NS), (long)(due_ns % SECOND_NS)};
	return pthread_cond_timedwait(condition, lock, &due);
}
