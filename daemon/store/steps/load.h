/* Reads the next timeline of one source's GPU from the blocks. Errors stick in store->db. */
#pragma once

#include "daemon/store/steps/ahead.h"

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
};

/*
 * Sets the span of an empty timeline, and its GPU records, which it borrows from the reader. That
 * must be empty, or have been used for this track in this transaction, or follow it. Returns false
 * if the track has no records from the finder's time on. The caller releases the timeline either
 * way.
 */
bool steps_load_gpu(struct store *store, struct gpu_reader *reader, const struct step_track *track,
		    struct timeline *timeline);
/* Has that reader read all the track's other blocks. Returns whether it has all their records. */
bool steps_load_rest(struct store *store, struct gpu_reader *reader,
		     const struct step_track *track);

/* Drops what ended before the finder's time from a sorted reader. Returns how much ran then. */
size_t steps_drop_searched(struct gpu_reader *reader, const struct finder *finder);

/* Adds what the host did meanwhile, and where records are missing. */
void steps_load_host(struct store *store, struct host_blocks *kept, const struct step_track *track,
		     struct timeline *timeline);
/* Returns the time before which no block of the host matters to a timeline that begins so. */
uint64_t steps_host_needed_from_ns(const struct finder *finder, uint64_t from_ns);
/*
 * Returns a hash of what steps_load_host reads beside blocks: marks, gaps and losses. The host's
 * part of the timeline begins at host_from_ns.
 */
uint64_t steps_hash_notes(struct store *store, int64_t source, struct time_span span,
			  uint64_t host_from_ns);
