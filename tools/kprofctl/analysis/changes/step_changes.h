/* Finds the lasting changes of step time in every job that some filters select. */
#pragma once

#include "tools/kprofctl/analysis/changes/causes.h"

#define STEP_CHANGES_DEFAULT_PERCENT 10

struct step_change {
	/* This says whose steps changed. Without a job, the host and the pid are set. */
	const Kprof__Group *whose;
	/* This is estimated from how much of the change its first minute has. */
	uint64_t time_ns;
	double before_ns;
	double after_ns;
	/* The cause was found by comparing these two windows. */
	struct change_window windows[SIDE_COUNT];
	struct change_cause cause;
};

/* Owns the changes and the answers that they point into. A zeroed one is empty. */
struct step_changes {
	/* They are in the sequence of their times. */
	struct step_change *items;
	size_t count;
	size_t capacity;
	/* A process with no job counts as a job here. A short one has too few minutes to judge. */
	size_t jobs;
	size_t short_jobs;
	/* The answer of `minutes` has the coverage. */
	struct groups minutes;
	struct groups processes;
};

/*
 * Finds the changes by a factor of at least `least_ratio`, and their causes. The caller releases
 * *changes, also after a failure. Returns an exit status, and prints any error.
 */
int step_changes_find(const struct session *session, const struct filter_list *filters,
		      double least_ratio, struct step_changes *changes);
void step_changes_release(struct step_changes *changes);

/* Appends the diff across the change, which shows each kernel's part in it, and returns the text.
 */
const char *step_change_command(struct buffer *out, const struct invocation *invocation,
				const struct step_change *change);
