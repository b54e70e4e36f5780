/* Adds up the time of a job's GPUs, so that a GPU which several processes share counts once. */
#pragma once

#include "tools/kprofctl/views/busy.h"

/* All times are sums over the GPUs. All zeros means that there is no record of any GPU. */
struct gpu_time {
	size_t gpus;
	uint64_t from_ns;
	uint64_t to_ns;
	/* A GPU counts from a process's first record on it to its last, or for as long as it runs.
	 */
	uint64_t wall_ns;
	/* These five add up to wall_ns. Communication and copies count where no compute ran. */
	uint64_t compute_ns;
	uint64_t communication_ns;
	uint64_t copy_ns;
	uint64_t idle_ns;
	uint64_t untraced_ns;
	/* Processes shared a GPU at the same time, so the sums of their own times are too high. */
	bool shared;
};

/*
 * Adds up rows of processes on GPUs, and sorts them. `coverage` lists the times in which they were
 * not traced. `whole_gpus` may be NULL; if `shared` comes back set, call again with the job's rows
 * of whole GPUs, which know how the processes overlap.
 */
struct gpu_time gpu_time_of(const Kprof__Busy **rows, size_t count, const Kprof__Coverage *coverage,
			    const struct busy_times *whole_gpus);

/* Returns whether the gap has some records. Its time then counts as traced. */
bool gap_is_partial(const Kprof__Gap *gap);

static inline uint64_t gpu_time_busy_ns(const struct gpu_time *time)
{
	return time->compute_ns + time->communication_ns + time->copy_ns;
}
