/*
 * What a record of the kind `step` holds. A step is one iteration of a job on one GPU. Its name
 * says how it was found, and its parts are metrics, so rollups have their sums.
 */
#pragma once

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
