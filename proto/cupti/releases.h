/* CUPTI's releases as cuptiGetVersion numbers them, and the faults that users are warned of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUPTI_FAULT_COUNT 3

struct cupti_fault {
	/* These are the first API version that has the fault, and the first that no longer does. */
	uint32_t from_version;
	uint32_t fixed_version;
	/* These say what can happen and what to do about it. Neither ends in a full stop. */
	const char *effect;
	const char *advice;
};

extern const struct cupti_fault cupti_faults[CUPTI_FAULT_COUNT];

bool cupti_fault_applies(const struct cupti_fault *fault, uint32_t api_version);

struct cupti_release {
	char text[32];
};

/*
 * Returns the release of an API version: "12.6", or "13.0.1" for the first update of CUDA 13.0.
 * Where several releases have one API version, it names them all.
 */
struct cupti_release cupti_release_of(uint32_t api_version);
