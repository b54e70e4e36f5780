/* The library's lock, and in debug builds the thread that holds it. */
#include "client-lib/base/lock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/util/steady.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

#ifdef KPROF_CHECK_LOCKS
/* Relaxed, so that the check orders nothing and hides no race from ThreadSanitizer. */
static atomic_uintptr_t holder;

static void note_held(bool held)
{
	atomic_store_explicit(&holder, held ? (uintptr_t)pthread_self() : 0, memory_order_relaxed);
}

void lock_check(bool held, const char *function)
{
	uintptr_t thread = atomic_load_explicit(&holder, memory_order_relaxed);
	if ((thread == (uintptr_t)pthread_self()) == held)
		return;
	fprintf(stderr, "libkprof: %s was called %s the lock\n", function,
		held ? "without" : "with");
	abort();
}
#else
static void note_held(bool held)
{
	(void)held;
}
#endif

void lock_acquire(void)
{
	pthread_mutex_lock(&mutex);
	note_held(true);
}

bool lock_try_acquire(void)
{
	if (pthread_mutex_trylock(&mutex) != 0)
		return false;
	note_held(true);
	return true;
}

void lock_release(void)
{
	ASSERT_LOCKED();
	note_held(false);
	pthread_mutex_unlock(&mutex);
}

bool lock_wait(pthread_cond_t *condition, uint64_t deadline_ns)
{
	ASSERT_LOCKED();
	/* A thread that was cancelled here would end with the lock held. */
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	note_held(false);
	int rc = steady_wait(condition, &mutex, deadline_ns);
	note_held(true);
	pthread_setcancelstate(cancel_state, NULL);
	return rc != ETIMEDOUT;
}
