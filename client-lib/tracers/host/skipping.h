/*
 * Makes a range of the C API that nobody wants cost no function call. Such ranges are only
 * counted, on top of the thread's stack, and frames.c gives them frames when it next needs the
 * stack.
 */
#pragma once

#include <pthread.h>

#include "client-lib/process/switches.h"

#define THREAD_SLOT_BITS 8

/*
 * Holds one thread's count of skipped ranges. A thread finds its slot by hashing its own address,
 * and does without one if another thread holds it. Thread-local storage that is as fast can make
 * this library, or the next one, fail to load.
 */
struct thread_slot {
	_Alignas(64) atomic_uintptr_t holder;
	size_t count;
	/* The count may rise to this before the stack needs more frames. */
	size_t most;
};

extern __attribute__((
	visibility("hidden"))) struct thread_slot skipping_thread_slots[1 << THREAD_SLOT_BITS];
/*
 * Each is one more than the highest level that a profiler object wants, or 0. The first is for the
 * C API and the second for NVTX.
 */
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

/* Counts a begin that nobody wants. Returns false if frames.c has to handle it. */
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

/* Ends a range that was only counted. Returns false if frames.c has to handle the end. */
static inline bool skipping_end(void)
{
	struct thread_slot *slot = thread_slot_own();
	if (__builtin_expect(!thread_slot_is_own(slot) || !slot->count, false))
		return false;
	slot->count--;
	return true;
}
