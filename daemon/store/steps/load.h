/* Reads the next timeline of one source's GPU from the blocks. Errors stick in store->db. */
#pragma once

#include "daemon/steps/finder.h"
#include "daemon/store/write/internal.h"

#define RECENT_BLOCK_COUNT 4

/*
 * Holds the blocks that were decoded last, since a slow source's block spans many timelines. It is
 * valid only while no block is rewritten. A struct of zeros is empty.
 */
struct recent_blocks {
	int64_t ids[RECENT_BLOCK_COUNT];
	struct block blocks[RECENT_BLOCK_COUNT];
	size_t next;
};

void recent_blocks_release(struct recent_blocks *recent);

/* A track is one device of one source. */
struct step_track {
	int64_t source;
	/* It is VALUE_UNKNOWN for records that name no device. */
	uint64_t device;
	/* None of its records starts after this time. */
	uint64_t newest_ns;
	struct finder finder;
};

/*
 * Sets the span of an empty timeline, and reads and sorts its GPU records. Returns false if the
 * track has none from the finder's time on. The caller releases the timeline either way.
 */
bool steps_load_gpu(struct store *store, struct recent_blocks *recent,
		    const struct step_track *track, struct timeline *timeline);
/* Adds what the host did meanwhile, and where records are missing. */
void steps_load_host(struct store *store, const struct step_track *track,
		     struct timeline *timeline);
