/*
 * The library's lock, which guards what the program's threads share with the sender thread. Where a
 * comment in buffer/ or process/ says "the lock", it means this one. It is never held across a wait
 * for the daemon or a call into a tracer.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

void lock_acquire(void);
/* Takes the lock only if it is free, and returns whether it did. */
bool lock_try_acquire(void);
void lock_release(void);
/*
 * Releases the lock until `condition` is signalled, and takes it again. Returns false once the
 * steady clock has passed the deadline. The caller cannot be cancelled meanwhile.
 */
bool lock_wait(pthread_cond_t *condition, uint64_t deadline_ns);

/* Only debug and sanitizer builds check who has the lock, since a failed check ends the program. */
#ifdef KPROF_CHECK_LOCKS
void lock_check(bool held, const char *function);
#define ASSERT_LOCKED() lock_check(true, __func__)
#define ASSERT_UNLOCKED() lock_check(false, __func__)
#else
#define ASSERT_LOCKED() ((void)0)
#define ASSERT_UNLOCKED() ((void)0)
#endif
