/* A kernel's launch attributes. There is no padding, so shapes hash and compare as bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/common.pb-c.h"

#define SHAPE_UNKNOWN UINT32_MAX

/* Any field may be SHAPE_UNKNOWN. A grid or a block is unknown if its first number is. */
struct shape {
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t registers;
	/* This is the static plus the dynamic shared memory. */
	uint32_t shared_bytes;
	uint32_t static_shared_bytes;
};

/* This is the shape of which nothing is known. */
extern const struct shape shape_none;

bool shape_is_none(const struct shape *shape);
/* Fills in a message, which borrows from the shape. */
void shape_to_message(const struct shape *shape, Kprof__Shape *message);
/*
 * Reads a message, which may be NULL. Returns 0, or -EBADMSG if a grid or a block does not have
 * three numbers.
 */
int shape_from_message(const Kprof__Shape *message, struct shape *shape);
