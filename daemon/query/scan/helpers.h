/*
 * Spreads a series of jobs over the calling thread and some helper threads. The daemon's helpers
 * are few, and run at a lower priority than its other threads, so that ingest keeps its share.
 */
#pragma once

#include <stddef.h>

/* The daemon has no more helpers than this at a time, and fewer than it has CPUs. */
#define HELPERS_MAX 7
#define HELPERS_MAX_SLOTS (HELPERS_MAX + 1)

struct job_series {
	/* The jobs use this many slots in turn, from 1 to HELPERS_MAX_SLOTS. Each holds one at a
	 * time. */
	size_t slot_count;
	/* Puts the next job into the slot. Returns 1, 0 if there is none left, or an error. */
	int (*prepare)(void *context, size_t slot);
	/* Does the job, on any thread. It may change nothing but what belongs to the slot. */
	void (*work)(void *context, size_t slot);
	/* Takes the job's result. Returns 0 or an error. */
	int (*finish)(void *context, size_t slot);
	void *context;
};

/* Returns how many helpers the daemon may have, given the CPUs that it may use. */
unsigned helpers_limit(void);
/*
 * Does all jobs, or stops at the first error and returns it. The calling thread prepares and
 * finishes them, each in the series' order. It starts a helper for each slot but one, as long as
 * all series together have no more than `limit`. They have ended when it returns.
 */
int helpers_run(const struct job_series *series, unsigned limit);
