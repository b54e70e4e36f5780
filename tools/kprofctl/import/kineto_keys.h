/* The keys of a PyTorch trace that are read, and where each of them stands. */
#pragma once

#include "tools/kprofctl/import/json_value.h"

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
	PLACE_COUNT
};

enum meaning {
	MEANS_NOTHING,
	MEANS_EVENT_FIELD,  /* detail: an enum event_field */
	MEANS_DEVICE_LIMIT, /* detail: the field's offset in Kprof__DeviceLimits */
	MEANS_DEVICE_ID,
	MEANS_DEVICE_NAME,
	MEANS_BASE_TIME,
	MEANS_HOST,
	MEANS_RANK,
	MEANS_SCHEMA_VERSION,
};

struct kineto_key {
	struct json_value spelling;
	/* Of a string or number under this key. */
	enum meaning meaning;
	int detail;
	/* Of an object or array under this key. */
	enum place opens;
};

/* NULL if the key is of no interest there. */
const struct kineto_key *kineto_key_find(enum place place, struct json_value spelling);
