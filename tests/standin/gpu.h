/* The private interface between the player, the stand-in driver and the stand-in CUPTI. */
#pragma once

#include <cuda.h>
#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

#define GPU_MAX_DEVICES 16

enum work_state {
	WORK_FINISHED,
	WORK_QUEUED,  /* its record has neither timestamp yet */
	WORK_RUNNING, /* its record has a start but no end yet */
};

/* One kernel, copy or fill, or the driver call that launched some. */
struct work {
	CUpti_ActivityKind kind;
	enum work_state state;
	uint64_t start_ns, end_ns, bytes;
	uint32_t device, stream, correlation, graph;
	/* Counts from 0 within the graph. */
	uint32_t node;

	const char *name; /* may be NULL */
	int32_t grid[3], block[3];
	uint32_t registers, static_shared_bytes, dynamic_shared_bytes;

	uint8_t copy_kind, source_memory, target_memory;
	uint32_t peer_device;

	CUpti_CallbackId call;
};

struct device {
	const char *name;
	CUuuid uuid, mig_uuid;
	uint32_t index;   /* as nvidia-smi counts */
	uint32_t ordinal; /* as the process counts; the index if it is not visible */
	bool visible, mig;
};

/* What CUPTI hears from the driver, on the program's own threads. */
struct gpu_observer {
	void (*started)(void);
	void (*work)(const struct work *work);
	void (*drop)(uint64_t count);
	void (*synchronize)(void);
	void (*unload)(void);
	void (*hang)(void);
	void (*exhaust_device_buffers)(void);
};

/* CUPTI exports these two for the player's profilers. Neither counts as a call of CUPTI. */
size_t standin_cupti_pool_limit(void);
/*
 * Brackets a call that is allowed to the program and forbidden to libkprof, whose hooks may be
 * the ones to pass it on.
 */
void standin_cupti_announce(bool calling);

/* The driver exports one of these, as `standin_gpu`. */
struct gpu {
	/* Passes the player's events on to the observer, if there is one. */
	struct gpu_observer events;
	void (*shut_down)(void);

	void (*observe)(const struct gpu_observer *observer);
	bool (*is_started)(void);
	/* Every device of the machine, by index. NULL past the last. */
	const struct device *(*device)(uint32_t index);
	/* -1 for an attribute that the stand-in does not know. */
	int (*attribute)(CUdevice_attribute attribute);
};
