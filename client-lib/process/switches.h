/* What is wanted just now. Any thread; inline, since it is asked for every record. */
#pragma once

#include "client-lib/process/shared.h"

/* Reads the settings, unless another thread has. Leaves errno alone. */
__attribute__((cold)) void runtime_load(void);

static inline bool runtime_is_loaded(void)
{
	return atomic_load_explicit(&shared.process.loaded, memory_order_acquire);
}

static inline void runtime_load_once(void)
{
	if (!runtime_is_loaded())
		runtime_load();
}

/* Whether records of that family are wanted. */
static inline bool runtime_is_recording(enum family family)
{
	runtime_load_once();
	return atomic_load_explicit(&shared.process.recording, memory_order_relaxed) &
	       TRACE_BIT(family);
}

/* Whether a record that started then can be sent at all: not if disabled, or paused by then. */
static inline bool runtime_is_sending(uint64_t start_ns)
{
	runtime_load_once();
	uint64_t paused_since_ns = shared.process.paused_since_ns;
	return shared.settings.traced && (!paused_since_ns || start_ns < paused_since_ns);
}

static inline uint32_t runtime_level(void)
{
	runtime_load_once();
	return atomic_load_explicit(&shared.level, memory_order_relaxed);
}

/* Whether ranges of that level are known to be unwanted. It makes no call. */
static inline bool runtime_skips_ranges(uint32_t level)
{
	return runtime_is_loaded() &&
	       (level > atomic_load_explicit(&shared.level, memory_order_relaxed) ||
		!(atomic_load_explicit(&shared.process.recording, memory_order_relaxed) &
		  TRACE_BIT(FAMILY_RANGE)));
}
