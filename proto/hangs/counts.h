/* Compares the counts of one run's processes, communicator by communicator. runs.c uses it. */
#pragma once

#include "proto/hangs/runs.h"

/* One process's counts in one communicator. */
struct membership {
	struct hang_process *process;
	const Kprof__Communicator *counts;
};

/*
 * Sets the role of each process, and the run's numbers of ranks, of those behind and of suspects.
 * The memberships are the run's, sorted by communicator. Those of unheard processes are left out.
 */
void hang_compare_counts(struct hang_run *run, const struct membership *memberships, size_t count);

/* Returns how many collectives one rank of the process has issued. */
uint64_t hang_issued(const Kprof__Communicator *counts);
