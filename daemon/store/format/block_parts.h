/* Groups a block's GPU records by device, since most work on them is for one device at a time. */
#pragma once

#include "daemon/store/format/block.h"

/* A part borrows the rows of one device, and all the names and shapes of the whole block. */
struct block_part {
	struct block block;
	struct extent extent;
};

/* It borrows the block that it was made of. */
struct block_parts {
	/* This has the block's records by device, and otherwise in their order. */
	struct block whole;
	struct extent extent;
	size_t count;
	/* Each part ends before one of these rows. It is NULL if the block is its own only part. */
	uint32_t *ends;
};

/* Returns 0 or -ENOMEM. The caller releases *parts, also after a failure. */
int block_parts_init(struct block_parts *parts, const struct block *block, struct extent extent);
struct block_part block_parts_get(const struct block_parts *parts, size_t number);
void block_parts_release(struct block_parts *parts);
