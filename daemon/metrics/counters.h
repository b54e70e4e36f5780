/*
 * What the store has committed since the daemon started. It is counted as it is written and never
 * read back, so nothing that is deleted can make a counter smaller.
 */
#pragma once

#include "daemon/metrics/ranking.h"

#define COUNTERS_MAX_GPUS 64
#define GPU_TEXT_BYTES 128

enum origin {
	ORIGIN_NODE,
	ORIGIN_IMPORT,
	ORIGIN_COUNT
};

/* Each is empty if it is not known. */
struct gpu_labels {
	char uuid[GPU_TEXT_BYTES];
	char model[GPU_TEXT_BYTES];
	char index[12];
};

/* Takes NULL, for no device. */
struct gpu_labels gpu_labels_of(const Kprof__Device *device);

struct gpu_totals {
	struct gpu_labels labels;
	uint64_t busy_ns;
	struct kernel_totals classes[CLASS_COUNT];
};

struct totals {
	size_t gpu_count;
	/* The last one stands for all that came when the others were taken. */
	struct gpu_totals gpus[COUNTERS_MAX_GPUS + 1];
	struct kernel_totals imported[CLASS_COUNT];
	uint64_t stored[ORIGIN_COUNT];
	uint64_t losses[ORIGIN_COUNT][LOSS_CAUSE_COUNT];
};

struct counts {
	struct totals totals;
	struct top tops[ORIGIN_COUNT];
};

struct counters;

/* NULL: out of memory. */
struct counters *counters_new(void);
void counters_free(struct counters *counters);
const struct store_observer *counters_observer(const struct counters *counters);
/* As of the last commit. Any thread may call; the writer waits for no more than the copy. */
void counters_read(struct counters *counters, struct counts *out);
