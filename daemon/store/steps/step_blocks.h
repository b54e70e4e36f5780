/* Gathers the steps of a track's timelines into blocks. Errors stick in store->db. */
#pragma once

#include "daemon/steps/finder.h"
#include "daemon/store/write/internal.h"

/* Start it with its track and zeros. */
struct step_blocks {
	int64_t source;
	uint64_t device;
	/* These steps are not stored yet. */
	struct found_steps held;
	size_t capacity;
};

/* Copies steps that come after all earlier ones. */
void step_blocks_add(struct store *store, struct step_blocks *blocks,
		     const struct found_steps *found);
/* Stores the steps that are still held, and frees the memory. */
void step_blocks_finish(struct store *store, struct step_blocks *blocks);
