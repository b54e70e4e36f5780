/* Fetches the idle time that `overview` shows, split by cause, and advises on each cause. */
#pragma once

#include "proto/model/idle.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/client/answer.h"

/* Idle time below this share of the wall time is worth no advice. */
#define IDLE_NOTABLE_PERCENT 5.0

struct cause_time {
	enum idle_cause cause;
	uint64_t idle_ns;
	/* This much of it lay in the steps that the split counts. */
	uint64_t in_steps_ns;
	/* The host was in this range for range_ns of it, and in no other for longer. It may be
	 * NULL. */
	const char *range;
	uint64_t range_ns;
	/* This is the synchronising call that most of it followed, or NULL. */
	const char *call;
	/* This static line says what to try. It is NULL if the time is too small to matter. */
	const char *advice;
};

/* It owns the replies that its texts point into. A zeroed one is empty. */
struct idle_split {
	/* These are the causes that have any time, largest first. They add up to idle_ns. */
	struct cause_time causes[IDLE_CAUSE_COUNT];
	size_t count;
	/* These are sums over all processes and GPUs. */
	uint64_t wall_ns;
	uint64_t idle_ns;
	uint64_t steps;
	uint64_t step_ns;
	/* So much of the unexplained time lay between records or in steps, with nothing missing. */
	uint64_t traced_unexplained_ns;
	/* These static texts say what most of that time is like, or are NULL, and what to try. */
	const char *unexplained_meaning;
	const char *unexplained_advice;
	/* There is one of these for each process on each GPU. */
	const Kprof__Busy **rows;
	size_t row_count;
	/* This is the daemon's coverage, with the caveats below attached. */
	Kprof__Coverage coverage;
	struct caveat_list caveats;
	struct answer answer;
};

/*
 * The caller releases *split, also after a failure. Returns an exit status, and prints any error.
 */
int idle_split_fetch(const struct session *session, const struct filter_list *filters,
		     struct idle_split *split);
void idle_split_release(struct idle_split *split);

/* Returns a static line on what to try about a cause, however little time it has. */
const char *idle_split_advice(const struct idle_split *split, enum idle_cause cause);

/* Returns what the GPU was waiting for, as words that can follow "waiting for". */
const char *idle_cause_meaning(enum idle_cause cause);
