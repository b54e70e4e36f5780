/* Splits the time of steps into compute, exposed communication, exposed copies and idle time. */
#pragma once

#include "daemon/steps/timeline.h"
#include "proto/model/steps.h"

struct step {
	struct time_span span;
	uint64_t metrics[STEP_METRIC_COUNT];
};

/* A set of kernels' names, as a bit for each hash. It may take a new name for one that it has. */
#define NAME_SET_WORDS 128
struct name_set {
	uint64_t words[NAME_SET_WORDS];
};

/* Adds the names of the timeline's records that start before until_ns. */
void name_set_add_until(struct name_set *set, const struct timeline *timeline, uint64_t until_ns);

/*
 * Sets the metrics of steps, which must be zero. The steps must be sorted and must not overlap.
 * `called` has the kernels that ran before the timeline.
 */
void step_parts_measure(const struct timeline *timeline, struct name_set called, struct step *steps,
			size_t count);
