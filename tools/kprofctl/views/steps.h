/* Fetches the statistics of steps, and splits a mean step into its parts. */
#pragma once

#include "proto/model/steps.h"
#include "proto/util/buffer.h"
#include "tools/kprofctl/views/groups.h"

/* These keys give a group for each process on each GPU. */
#define STEPS_BY_PROCESS                                                                      \
	((struct grouping){.keys = {GROUP_JOB, GROUP_RANK, GROUP_HOST, GROUP_GPU, GROUP_PID}, \
			   .count = 5})

/* Returns whether a filter selects only some of the work of a GPU, so that steps ignore it. */
bool steps_ignore_filter(enum filter_key key);

/* Returns the FILTER_BIT of each filter that steps ignore. */
unsigned steps_ignored_filters(void);

/*
 * Fills an empty list with the filters that select the steps of what `filters` selects. The caller
 * releases *of_steps, also after a failure. Returns an exit status, and prints any error.
 */
int steps_filters(const struct filter_list *filters, struct filter_list *of_steps);

/* Returns whether the daemon that gave this coverage finds steps. Release 0.1.0 does not. */
bool steps_are_known(const Kprof__Coverage *coverage);

/*
 * Fetches statistics of steps as groups_fetch does for kernels, from rollups unless `exact` is set.
 * With GROUP_KERNEL among the keys, a group's kernel->name says how its steps were found.
 */
int steps_fetch(const struct session *session, const struct filter_list *filters,
		const struct grouping *grouping, bool exact, struct groups *groups);

/* The first metrics of a step are the parts that add up to its duration. */
#define STEP_PART_COUNT (STEP_IDLE + 1)

/*
 * Fetches as steps_fetch does, for a caller that uses no percentiles, and only the first
 * `metric_count` metrics. `unused` is a mask of what else it does without.
 */
int steps_fetch_sums(const struct session *session, const struct filter_list *filters,
		     const struct grouping *grouping, size_t metric_count, unsigned unused,
		     struct groups *groups);

/* Fetches only the sums of the steps and of their parts, and passes each group to `visit`. */
int steps_visit_parts(const struct session *session, const struct filter_list *filters,
		      const struct grouping *grouping, group_visitor *visit, void *context);

/*
 * Merges all groups into *all, which the caller releases with stats_release, also after a failure.
 * Returns an exit status, and prints any error.
 */
int steps_merge(const struct groups *groups, struct stats *all);

/* The mean of some steps. All zeros means that there are none. */
struct mean_step {
	uint64_t count;
	uint64_t duration_ns;
	/* Compute, exposed communication, exposed copies and idle add up to duration_ns exactly. */
	uint64_t parts[STEP_METRIC_COUNT];
};

struct mean_step steps_mean(const struct stats *steps);
struct mean_step steps_mean_of_message(const Kprof__Statistics *steps);

/* Appends the shares of the parts, such as "73% compute, 2% copies, 25% idle". */
void steps_append_parts(struct buffer *out, const struct mean_step *step);
