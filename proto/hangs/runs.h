/*
 * Finds who holds up a job that hangs, from the collectives that each process has issued. It does
 * no I/O, so that `kprofctl hang` and the daemon's metrics share it.
 *
 * A run is the processes of one job that are linked by communicators. A job that was restarted, or
 * that starts several programs, has several runs.
 */
#pragma once

#include "proto/wire/job.h"

enum hang_role {
	/* It is neither behind nor ahead. */
	HANG_LEVEL,
	/* It has issued a call that another has not, so it waits, even if it is behind elsewhere.
	 */
	HANG_WAITS,
	/* It is behind, and waits for nobody. */
	HANG_SUSPECT,
	/* It is behind, but may wait for a rank that is not seen, or in a send or a receive. */
	HANG_MAY_WAIT,
	/* Its counts are old, so they are not used. */
	HANG_UNHEARD,
};

/* It borrows from its status. */
struct hang_process {
	const Kprof__SourceStatus *status;
	bool connected;
	enum hang_role role;
	/* This is its last call of NCCL's that moves data, or else its last of any sort. */
	uint64_t quiet_since_ns;
	/* It lacks the most calls here. This is NULL if it is behind nowhere. */
	const Kprof__Communicator *behind_in;
	uint64_t behind;
	/* It waits here, or with HANG_MAY_WAIT it may. Otherwise this is NULL. */
	const Kprof__Communicator *waits_in;
	const Kprof__Communicator *last_used;
};

struct hang_run {
	struct job job;
	/* They are sorted by rank. */
	struct hang_process *processes;
	size_t count;
	/* The run has this many ranks, as far as its communicators tell. This many are here. */
	uint64_t ranks;
	uint64_t seen_ranks;
	size_t behind_count;
	size_t suspect_count;
	size_t unheard_count;
	/* Some process is connected, or else all have exited cleanly, or neither. */
	bool running;
	bool finished;
	/* Nothing moved from the first time to the second, which is its end or its latest news. */
	uint64_t quiet_since_ns;
	uint64_t until_ns;
};

/* It owns its arrays. A zeroed one is empty. */
struct hang_runs {
	/* They are sorted by job. */
	struct hang_run *items;
	size_t count;
	struct hang_process *processes;
};

/*
 * Finds and judges the runs among some sources. The counts of a connected source are taken to be
 * those of `now_ns`, unless its status has a time. The caller releases *runs, also after a failure.
 * Returns 0 or -ENOMEM.
 */
int hang_runs_find(const Kprof__SourceStatus *const *sources, size_t count, uint64_t now_ns,
		   struct hang_runs *runs);
void hang_runs_release(struct hang_runs *runs);

static inline uint64_t hang_quiet_ns(const struct hang_run *run)
{
	return run->until_ns > run->quiet_since_ns ? run->until_ns - run->quiet_since_ns : 0;
}
