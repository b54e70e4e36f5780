/*
 * Holds what timelines need of a source's latest blocks of the host, since the host's part of a
 * timeline begins well before the end of the last one. It only saves decoding them again.
 */
#pragma once

#include "daemon/store/steps/launch_times.h"
#include "daemon/store/steps/name_meanings.h"

/* A range or a synchronising call whose name has a role. */
struct host_event {
	struct time_span span;
	struct name_meaning name;
};

struct host_block {
	int64_t id;
	/* No event or call starts before the first of these times, and no record from the second
	 * on. */
	uint64_t first_ns;
	uint64_t until_ns;
	struct host_event *events;
	size_t event_count;
	/* Their items are freed once no record is likely to need them, and their range stays. */
	struct launch_calls calls;
	struct host_block *prev, *next;
};

/* All zeros is an empty list. */
struct host_blocks {
	struct host_block *items;
	size_t bytes;
};

/*
 * Returns what matters of a block whose records start in the span, or NULL after a failure, which
 * sticks in store->db. A block with no roles needs only its names and shapes.
 */
struct host_block *host_block_new(struct store *store, struct name_meanings *meanings, int64_t id,
				  const struct block *block, struct time_span starts);
void host_block_free(struct host_block *block);

/* The list then owns the block. It frees one with the same id, and old ones if it grows large. */
void host_blocks_add(struct host_blocks *list, struct host_block *block);
/* Returns the block, or NULL if it is not held. */
struct host_block *host_blocks_find(const struct host_blocks *list, int64_t id);
/* Frees the blocks that are before from_ns, and the launch calls that are below lowest_id. */
void host_blocks_trim(struct host_blocks *list, uint64_t from_ns, uint64_t lowest_id);
void host_blocks_release(struct host_blocks *list);
