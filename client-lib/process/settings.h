/* What the environment and kprof_configure ask of the library. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/cupti/tuning.h"

#define SETTINGS_FLUSH_INTERVAL_MS 250
#define SETTINGS_BUFFER_BYTES (32U << 20)
#define SETTINGS_MIN_BUFFER_BYTES (256U << 10)
#define SETTINGS_LEVEL 1

#define TRACE_BIT(family) (1U << (family))

/* Zero or empty: not chosen. */
struct options {
	unsigned flush_interval_ms;
	size_t buffer_bytes;
	char dir[PATH_MAX];
};

struct settings {
	/* All chosen, and the folder is absolute, since the program may change its own. */
	struct options options;
	/* A TRACE_BIT for each family that is recorded. None if KPROF_DISABLE is set. */
	unsigned traced;
	uint32_t level;
};

/* Reads the environment, so not for the sender thread. */
void settings_load(struct settings *settings, const struct options *chosen);
/* The variable, or `usual` if it is not a whole number within those bounds. */
uint32_t settings_number(const char *name, uint32_t least, uint32_t most, uint32_t usual);
/* The variable, or NULL if it is unset or empty. */
const char *settings_variable(const char *name);
