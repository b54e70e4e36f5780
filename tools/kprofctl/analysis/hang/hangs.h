/* Finds the jobs that have stopped making progress, and who holds them up. It prints no answer. */
#pragma once

#include "proto/hangs/runs.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/views/groups.h"
#include "tools/kprofctl/views/sources.h"

/* A job that is asked about by name hangs after the first time, and any other after the second. */
#define HANG_NAMED_AFTER_NS (3 * SECOND_NS)
#define HANG_LISTED_AFTER_NS (10 * MINUTE_NS)

/* These are in the sequence of their weight, for a job that has several runs. */
enum hang_state {
	HANG_FINISHED,
	/* It was killed or crashed, with no long silence before. */
	HANG_ENDED,
	/* It is not known what it does, since its node does not report or it is not traced. */
	HANG_UNKNOWN,
	HANG_RUNNING,
	/* It is silent, and no rank is behind: it pauses, or the network or a kernel is stuck. */
	HANG_QUIET,
	/* It is silent, or was when it ended, and some ranks are behind or unheard. */
	HANG_HUNG,
	HANG_STATE_COUNT
};

/* The latest run of a job, or one of several that ran at the same time. */
struct hang {
	const struct hang_run *run;
	enum hang_state state;
	/* This is the silence, multiplied by the ranks that were seen. It is 0 unless it is silent.
	 */
	uint64_t lost_ns;
	/* An earlier run of the job hung until this time, or it is 0. */
	uint64_t earlier_hang_ns;
};

/* It owns everything in it. A zeroed one is empty. */
struct hangs {
	/* Those that hang come first, and of those the running ones, and then the latest. */
	struct hang *items;
	size_t count;
	uint64_t after_ns;
	struct hang_runs runs;
	/* Their answer has the coverage. */
	struct sources sources;
};

/*
 * Judges the runs that `filters` select, which are silent after `after_ns`. Only --since, --until
 * and the filters of sources count. The caller releases *hangs, also after a failure. Returns an
 * exit status, and prints any error.
 */
int hangs_find(const struct session *session, const struct filter_list *filters, uint64_t after_ns,
	       struct hangs *hangs);
void hangs_release(struct hangs *hangs);

/*
 * Fetches the kernels that the run's processes ran last, for hang_last_kernel. The caller releases
 * *kernels, also after a failure. Returns an exit status, and prints any error.
 */
int hang_fetch_kernels(const struct session *session, const struct hang_run *run,
		       struct groups *kernels);

/* Returns the group of the kernel that the process started last, or NULL if it has reported none.
 */
const Kprof__Group *hang_last_kernel(const struct groups *kernels,
				     const struct hang_process *process);
