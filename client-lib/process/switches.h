/*
 * What is to be recorded just now, as the settings, the policy, the level and a pause decide it.
 * Any thread may ask. The questions are inline, since they are asked for every record.
 */
#pragma once

#include <stdatomic.h>

#include "client-lib/process/settings.h"
#include "proto/model/records.h"

/* Only switches.c writes these. */
struct switches {
	/* Once this is set, `settings` can be read without the lock. */
	atomic_bool loaded;
	/* It has a TRACE_BIT for each family that is being recorded now. */
	atomic_uint recording;
	/* It is 0 unless the daemon has paused this process. */
	atomic_uint_fast64_t paused_since_ns;
	/* It is the level that kprof_level_set chose, or else that of the settings. */
	_Atomic uint32_t level;
	struct settings settings;
	/*
	 * It is NULL unless the policy left this process out at its first use. Then settings.traced
	 * is 0 for good, and the daemon is told only this reason.
	 */
	const char *untraced_reason;
};

extern __attribute__((visibility("hidden"))) struct switches switches;

/*
 * Reads the settings and the identity from the environment and asks the policy, unless that is
 * done. It happens at the first use and not at load time, since programs set variables such as RANK
 * themselves. It takes the lock, and leaves errno alone.
 */
__attribute__((cold)) void switches_load(void);
/* Does what switches_load does, for a caller that holds the lock. */
void switches_load_locked(void);
/* Reads only the environment, so that the policy can still see a job that is set. Needs the lock.
 */
void switches_read_environment(void);

static inline bool switches_are_loaded(void)
{
	return atomic_load_explicit(&switches.loaded, memory_order_acquire);
}

static inline void switches_load_once(void)
{
	if (!switches_are_loaded())
		switches_load();
}

/* Returns whether the settings ask for that family, even if it is paused. */
static inline bool switches_is_tracing(enum family family)
{
	switches_load_once();
	return switches.settings.traced & TRACE_BIT(family);
}

/* Returns why the policy keeps this process from being traced at all, or NULL. */
static inline const char *switches_untraced_reason(void)
{
	switches_load_once();
	return switches.untraced_reason;
}

/* Returns whether records of that family are wanted now. */
static inline bool switches_is_recording(enum family family)
{
	switches_load_once();
	return atomic_load_explicit(&switches.recording, memory_order_relaxed) & TRACE_BIT(family);
}

/* Returns whether a record with that start may be sent: not if disabled, or paused by then. */
static inline bool switches_is_sending(uint64_t start_ns)
{
	switches_load_once();
	uint64_t paused_since_ns = switches.paused_since_ns;
	return switches.settings.traced && (!paused_since_ns || start_ns < paused_since_ns);
}

static inline uint32_t switches_level(void)
{
	switches_load_once();
	return atomic_load_explicit(&switches.level, memory_order_relaxed);
}

/* Returns whether ranges of that level are known to be unwanted. It never calls a function. */
static inline bool switches_skips_ranges(uint32_t level)
{
	return switches_are_loaded() &&
	       (level > atomic_load_explicit(&switches.level, memory_order_relaxed) ||
		!(atomic_load_explicit(&switches.recording, memory_order_relaxed) &
		  TRACE_BIT(FAMILY_RANGE)));
}

/* Sets the level, which from then on outranks KPROF_LEVEL. Takes the lock. */
void switches_set_level(uint32_t level);

/* The rest is for process/ itself. */

/* Lets the settings switch recording on. Without this call, the library is disabled. */
void switches_allow_recording(void);
/* Makes these options outrank the environment. Needs the lock, and that nothing is recorded yet. */
void switches_configure(const struct options *options);
/* Pauses recording as of that wall time, or resumes it if that is 0. Only the sender thread may. */
void switches_set_paused(uint64_t since_ns);
/* Returns whether it was this process that read the settings, which a child of vfork did not. */
bool switches_were_loaded_here(void);
/* Ends a pause, and has the environment and the policy read again. What the C API chose stays. */
void switches_after_fork(void);
