/*
 * Counters of what the store has committed since the daemon started. Records are counted as they
 * are written and never read back, so deleting them cannot make a counter smaller.
 */
#pragma once

#include "daemon/metrics/ranking.h"
#include "proto/model/idle.h"

#define COUNTERS_MAX_GPUS 64
#define COUNTERS_MAX_STEP_TOTALS 16
#define GPU_TEXT_BYTES 128

enum origin {
	ORIGIN_NODE,
	ORIGIN_IMPORT,
	ORIGIN_COUNT
};

/* The values of a GPU's Prometheus labels. A value is empty if it is not known. */
struct gpu_labels {
	char uuid[GPU_TEXT_BYTES];
	char model[GPU_TEXT_BYTES];
	char index[12];
};

/* Returns the labels of a device. They are all empty if it is NULL. */
struct gpu_labels gpu_labels_of(const Kprof__Device *device);

struct gpu_totals {
	struct gpu_labels labels;
	uint64_t busy_ns;
	struct kernel_totals classes[CLASS_COUNT];
};

/* The steps of one job on one GPU. */
struct step_totals {
	struct gpu_labels gpu;
	/* Each is empty for processes that have none. */
	char job[LIMIT_TEXT_BYTES + 1];
	char namespace[LIMIT_TEXT_BYTES + 1];
	uint64_t steps;
	uint64_t ns;
	uint64_t idle_ns[IDLE_CAUSE_COUNT];
	/* This is the steady time at which steps were last added. */
	uint64_t added_ns;
};

struct totals {
	size_t gpu_count;
	/* The last entry sums up all GPUs beyond the first COUNTERS_MAX_GPUS. */
	struct gpu_totals gpus[COUNTERS_MAX_GPUS + 1];
	struct kernel_totals imported[CLASS_COUNT];
	size_t step_count;
	struct step_totals steps[COUNTERS_MAX_STEP_TOTALS];
	uint64_t stored[ORIGIN_COUNT];
	uint64_t losses[ORIGIN_COUNT][LOSS_CAUSE_COUNT];
};

struct counts {
	struct totals totals;
	struct top tops[ORIGIN_COUNT];
};

struct counters;

/* Returns counters that the caller owns, or NULL if memory ran out. */
struct counters *counters_new(void);
void counters_free(struct counters *counters);
/* Returns the observer that the writer must be given. It lives as long as the counters. */
const struct store_observer *counters_observer(const struct counters *counters);
/*
 * Copies the counts as of the last commit. Any thread may call this, and the writer waits for no
 * longer than the copy takes.
 */
void counters_read(struct counters *counters, struct counts *out);
