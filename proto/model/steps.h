/*
 * What a record of the kind `step` holds. A step is one iteration of a job on one GPU. Its name
 * says how it was found, and its parts are metrics, so rollups have their sums.
 */
#pragma once

#include <math.h>
#include <string.h>

#include "proto/model/idle.h"
#include "proto/model/stats.h"

/* The program marked the step. */
#define STEP_FOUND_BY_MARKS "marks"
/* The step was found from the repetition of kernels, or is a launch of a graph. */
#define STEP_FOUND_BY_KERNELS "kernels"

/*
 * Every step has all of these. The first four add up to its duration exactly, and the next five to
 * idle_ns. The last two are the count and the total time of the kernels that start in it.
 */
/* clang-format off */
#define STEP_METRICS(ROW) \
	ROW(COMPUTE,               "compute_ns") \
	ROW(EXPOSED_COMMUNICATION, "exposed_communication_ns") \
	ROW(EXPOSED_COPY,          "exposed_copy_ns") \
	ROW(IDLE,                  "idle_ns") \
	ROW(IDLE_INPUT,            "idle_input_ns") \
	ROW(IDLE_SYNC,             "idle_sync_ns") \
	ROW(IDLE_LAUNCH,           "idle_launch_ns") \
	ROW(IDLE_STARTUP,          "idle_startup_ns") \
	ROW(IDLE_UNEXPLAINED,      "idle_unexplained_ns") \
	ROW(KERNELS,               "kernels") \
	ROW(KERNEL_TIME,           "kernel_ns")
/* clang-format on */

#define STEP_METRIC_NUMBER(id, name) STEP_##id,
enum step_metric {
	STEP_METRICS(STEP_METRIC_NUMBER) STEP_METRIC_COUNT
};

#define STEP_METRIC_NAME(id, name) name,
/* Returns the name that the metric has in records, rollups and answers. The string is static. */
static inline const char *step_metric_name(enum step_metric metric)
{
	static const char *const names[STEP_METRIC_COUNT] = {STEP_METRICS(STEP_METRIC_NAME)};
	return names[metric];
}

/* Returns the sum of a metric over the steps, or 0 if they have none. */
static inline double steps_sum(const struct stats *steps, enum step_metric metric)
{
	for (size_t i = 0; i < steps->metric_count; i++)
		if (strcmp(steps->metrics[i].name, step_metric_name(metric)) == 0)
			return fmin(fmax(steps->metrics[i].sum, 0), (double)INT64_MAX);
	return 0;
}

/* Returns the metric that holds a step's idle time of one cause. */
static inline enum step_metric steps_metric_of_cause(enum idle_cause cause)
{
	static const enum step_metric metrics[IDLE_CAUSE_COUNT] = {
		[IDLE_UNEXPLAINED] = STEP_IDLE_UNEXPLAINED,
		[IDLE_INPUT] = STEP_IDLE_INPUT,
		[IDLE_SYNC] = STEP_IDLE_SYNC,
		[IDLE_LAUNCH] = STEP_IDLE_LAUNCH,
		[IDLE_STARTUP] = STEP_IDLE_STARTUP,
	};
	return metrics[cause];
}
