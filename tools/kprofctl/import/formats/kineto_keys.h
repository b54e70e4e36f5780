/* Says which keys of a PyTorch trace are read, and where in the document each one is. */
#pragma once

#include "tools/kprofctl/import/json/json_value.h"

/* The objects and arrays that are looked into. */
enum place {
	PLACE_NONE,
	PLACE_DOCUMENT,
	PLACE_EVENTS,
	PLACE_EVENT,
	PLACE_ARGS,
	PLACE_DIMENSIONS,
	PLACE_DEVICES,
	PLACE_DEVICE,
	PLACE_DISTRIBUTED,
	PLACE_PROCESSES,
	PLACE_PROCESS,
	PLACE_LOG,
	PLACE_COUNT
};

enum meaning {
	MEANS_NOTHING,
	MEANS_EVENT_FIELD,  /* detail: an enum event_field */
	MEANS_NCCL_DETAIL,  /* detail: an enum nccl_detail */
	MEANS_DEVICE_LIMIT, /* detail: the field's offset in Kprof__DeviceLimits */
	MEANS_DEVICE_ID,
	MEANS_DEVICE_NAME,
	MEANS_PROCESS_ID,
	MEANS_PROCESS_PID,
	MEANS_PROCESS_RANK,
	MEANS_PROCESS_HOST,
	MEANS_BASE_TIME,
	MEANS_HOST,
	MEANS_RANK,
	MEANS_WORLD_SIZE,
	MEANS_SCHEMA_VERSION,
	MEANS_PRODUCER, /* detail: the enum producer that alone writes this key */
	MEANS_TRACK_NAME,
	MEANS_DESCRIPTION,
};

struct kineto_key {
	struct json_value json_name;
	/* These say what a string or number under this key means. */
	enum meaning meaning;
	int detail;
	/* This is the place that an object or array under this key opens. */
	enum place opens;
};

/* `kprofctl export` adds these keys for what PyTorch's own keys cannot express. */
#define KINETO_PROCESSES "kprofProcesses"
#define KINETO_PROCESS "kprof process"
#define KINETO_NAME "kprof name"
#define KINETO_CATEGORY "kprof category"
#define KINETO_DEPTH "kprof depth"
#define KINETO_STATIC_SHARED "kprof static shared memory"

/* Returns the keys that are read in that place, and sets *count to their number. */
const struct kineto_key *kineto_keys(enum place place, size_t *count);

/* Call this before kineto_key_find. It may be called again. */
void kineto_keys_init(void);
/* Returns the key with that name, or NULL if it is not read in that place. */
const struct kineto_key *kineto_key_find(enum place place, struct json_value json_name);
