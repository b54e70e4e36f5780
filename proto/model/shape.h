/* A kernel's launch attributes. There is no padding, so shapes hash and compare as bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/common.pb-c.h"

#define SHAPE_UNKNOWN UINT32_MAX

/* Any field may be SHAPE_UNKNOWN; for grid and block that is said by x. */
struct shape {
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t registers;
	uint32_t shared_bytes; /* static plus dynamic */
	uint32_t static_shared_bytes;
};

/* Nothing known. */
extern const struct shape shape_none;

bool shape_is_none(const struct shape *shape);
/* The message borrows from the shape. */
void shape_to_message(const struct shape *shape, Kprof__Shape *message);
/* Takes NULL. -EBADMSG: a grid or block that has not three numbers. */
int shape_from_message(const Kprof__Shape *message, struct shape *shape);
