/*
 * Ranges of the C API that nobody wants are only counted, with no call, on top of the thread's
 * stack. frames.c gives them places when the stack is next needed.
 */
#pragma once

#include <pthread.h>

#include "client-lib/process/switches.h"

#define THREAD_SLOT_BITS 8

/*
 * Where a thread finds its count without a call, unless another thread has that slot. Thread-local
 * storage that is as fast can make the library fail to load, or the next one.
 */
struct thread_slot {
	_Alignas(64) atomic_uintptr_t holder;
	size_t count;
	/* How many there may be. */
	size_t most;
};

extern __attribute__((
	visibility("hidden"))) struct thread_slot skipping_thread_slots[1 << THREAD_SLOT_BITS];
/* For the host's tracer and NVTX's: one more than the level that a profiler wants, or 0. */
extern __attribute__((visibility("hidden"))) atomic_uint_fast64_t skipping_profiled_below[2];

static inline uintptr_t thread_slot_holder_id(void)
{
#if __GNUC__ >= 11
	return (uintptr_t)__builtin_thread_pointer();
#else
	return (uintptr_t)pthread_self();
#endif
}

static inline struct thread_slot *thread_slot_own(void)
{
	/* Stacks lie whole pages or megabytes apart. A multiplication would be felt here. */
	uintptr_t thread = thread_slot_holder_id();
	uintptr_t offset = (thread >> 6 ^ thread >> 14) &
			   (sizeof(skipping_thread_slots) - sizeof(struct thread_slot));
	return (struct thread_slot *)((char *)skipping_thread_slots + offset);
}

static inline bool thread_slot_is_own(const struct thread_slot *slot)
{
	return atomic_load_explicit(&slot->holder, memory_order_relaxed) == thread_slot_holder_id();
}

static inline bool skipping_is_due(uint32_t level)
{
	return switches_skips_ranges(level) &&
	       level >= atomic_load_explicit(&skipping_profiled_below[0], memory_order_relaxed);
}

/* These two return false if they did nothing. */
static inline bool skipping_begin(uint32_t level)
{
	struct thread_slot *slot = thread_slot_own();
	if (__builtin_expect(!skipping_is_due(level) || !thread_slot_is_own(slot) ||
				     slot->count >= slot->most,
			     false))
		return false;
	slot->count++;
	return true;
}

static inline bool skipping_end(void)
{
	struct thread_slot *slot = thread_slot_own();
	if (__builtin_expect(!thread_slot_is_own(slot) || !slot->count, false))
		return false;
	slot->count--;
	return true;
}
