/* The keys that statistics can be grouped by. */
#pragma once

#include <stdbool.h>

#include "proto/model/choices.h"

enum group_key {
	GROUP_KERNEL,
	GROUP_BASE,
	GROUP_CLASS,
	GROUP_SHAPE,
	GROUP_STREAM,
	GROUP_GRAPH,
	GROUP_RANGE,
	GROUP_OUTER_RANGE,
	GROUP_GPU,
	GROUP_JOB,
	GROUP_RANK,
	GROUP_HOST,
	GROUP_PID,
	GROUP_MINUTE,
	GROUP_HOUR,
	GROUP_USER,
	GROUP_NAMESPACE,
	GROUP_KEY_COUNT
};

#define GROUP_BIT(key) (1U << (key))

struct group_key_definition {
	const char *name;
	/* Rollups do not keep this key, so an answer reaches only as far back as the records do. */
	bool needs_records;
};

extern const struct group_key_definition group_key_definitions[GROUP_KEY_COUNT];
/* This lists the names of all keys, for help. */
extern struct choices group_key_choices;

/* Returns the key of that name, or -ENOENT. */
int group_key_find(const char *name);
