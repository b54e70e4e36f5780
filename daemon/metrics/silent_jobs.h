/* Reads, for the metrics, how long each running job has made no progress and who is behind. */
#pragma once

#include "daemon/query/status/source_status.h"
#include "proto/hangs/runs.h"

/* It owns its arrays, and the sources that the runs borrow from. A zeroed one is empty. */
struct silent_jobs {
	struct hang_runs runs;
	struct counted_source **sources;
	size_t count;
	size_t capacity;
};

/* Adds a connected source, unless it has no job or no communicator. */
int silent_jobs_add(struct silent_jobs *jobs, struct snapshot *snapshot, int64_t source);

/* Fills jobs->runs, once all connected sources are added. Their counts are those of `now_ns`. */
int silent_jobs_judge(struct silent_jobs *jobs, struct snapshot *snapshot, uint64_t now_ns);

/*
 * Returns the counts of the process that has issued the least in the run's largest communicator,
 * which the job's other nodes have too. Returns NULL if no size is known.
 */
const Kprof__Communicator *silent_jobs_least_issued(const struct hang_run *run);
void silent_jobs_release(struct silent_jobs *jobs);
