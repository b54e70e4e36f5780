/* What the environment and kprof_configure ask of the library. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "client-lib/base/variable.h"
#include "proto/cupti/tuning.h"

#define SETTINGS_FLUSH_INTERVAL_MS 250
#define SETTINGS_BUFFER_BYTES (32U << 20)
#define SETTINGS_MIN_BUFFER_BYTES (256U << 10)
#define SETTINGS_LEVEL 1

#define TRACE_BIT(family) (1U << (family))

/* A field that is zero or empty has not been chosen. */
struct options {
	unsigned flush_interval_ms;
	size_t buffer_bytes;
	char dir[PATH_MAX];
};

struct settings {
	/* Every field is set. The folder is absolute, since the program may change its own. */
	struct options options;
	/* It has a TRACE_BIT for each family that is recorded, and none if KPROF_DISABLE is set. */
	unsigned traced;
	uint32_t level;
};

/*
 * Takes what was chosen, and the rest from the environment or the defaults. The sender thread must
 * not call it, since the program may be changing its environment.
 */
void settings_load(struct settings *settings, const struct options *chosen);
/* Returns the variable's value, or `usual` if that is not a whole number within the bounds. */
uint32_t settings_number(const char *name, uint32_t least, uint32_t most, uint32_t usual);
