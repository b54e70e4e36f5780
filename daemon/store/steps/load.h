/* Reads the next timeline of one source's GPU from the blocks. Errors stick in store->db. */
#pragma once

#include "daemon/steps/finder.h"
#include "daemon/steps/record_list.h"
#include "daemon/store/steps/ahead.h"
#include "daemon/store/steps/name_meanings.h"

/* A track is one device of one source. */
struct step_track {
	int64_t source;
	/* It is VALUE_UNKNOWN for records that name no device. */
	uint64_t device;
	/* None of its records starts after this time. */
	uint64_t newest_ns;
	/* No block of the source's GPU records is longer than this, from first start to last end.
	 */
	uint64_t longest_block_ns;
	struct finder finder;
	/* This is what memory holds of the track, or NULL. */
	struct ahead_track *ahead;
};

/*
 * Holds the records that were read for a track's last timeline, and the rest of their blocks, which
 * its next timeline begins with. All zeros is an empty one.
 */
struct gpu_reader {
	struct record_list list;
	/* This table gives the label of each name's id. */
	struct listed_name *names;
	/* Blocks are read in the order of their first starts and ids, and this one was the last. */
	uint64_t block_first_ns;
	int64_t block;
	/* It lacks some records of the blocks that it has passed, so it cannot go on. */
	bool has_holes;
};

/* Forgets the records, and keeps their memory. Call it for each track in each transaction. */
void gpu_reader_forget(struct gpu_reader *reader);
void gpu_reader_release(struct gpu_reader *reader);

/* What the store keeps from one search to the next. It only saves time, so it can go at any time.
 */
struct step_memory {
	struct name_meanings names;
	struct gpu_reader reader;
	/* A timeline was last read at this time, by the store's clock. */
	uint64_t used_ns;
};

/*
 * Sets the span of an empty timeline, and its GPU records, which it borrows from store->steps.
 * Returns false if the track has none from the finder's time on. The caller releases the timeline
 * either way.
 */
bool steps_load_gpu(struct store *store, const struct step_track *track, struct timeline *timeline);

#define KEPT_HOST_BLOCKS 8

/*
 * Holds a source's latest decoded blocks of the host, since the host's part of a timeline begins
 * well before the end of the last one. All zeros is an empty one.
 */
struct host_blocks {
	struct kept_block {
		int64_t id;
		uint64_t until_ns;
		struct block block;
	} items[KEPT_HOST_BLOCKS];
};

void host_blocks_release(struct host_blocks *kept);
/* Adds what the host did meanwhile, and where records are missing. */
void steps_load_host(struct store *store, struct host_blocks *kept, const struct step_track *track,
		     struct timeline *timeline);
/* Returns the time before which no block of the host matters to the track's next timeline. */
uint64_t steps_host_needed_from_ns(const struct step_track *track, struct time_span span);
/* Returns a hash of what steps_load_host reads beside blocks: marks, gaps and losses. */
uint64_t steps_hash_notes(struct store *store, const struct step_track *track,
			  struct time_span span);
