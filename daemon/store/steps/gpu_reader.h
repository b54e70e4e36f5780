/* Collects the GPU records of one track from its blocks, with each of their names listed once. */
#pragma once

#include "daemon/steps/record_list.h"
#include "daemon/store/fold/id_map.h"
#include "daemon/store/steps/name_meanings.h"

/*
 * Holds the records that were read for a track's last timeline, and the rest of their blocks, which
 * its next timeline begins with. All zeros is an empty one.
 */
struct gpu_reader {
	struct record_list list;
	/* This table gives 1 plus the label of each name's id. */
	struct id_map labels;
	/* It has dropped the records that ended before this time. */
	uint64_t from_ns;
	/* Blocks are read in the order of their first starts and ids, and this one was the last. */
	uint64_t block_first_ns;
	int64_t block;
	/* It lacks some records of the blocks that it has passed, so it cannot go on. */
	bool has_holes;
	/* It has read all of the track's blocks, and is given each new one as that is stored. */
	bool follows;
};

/* Adds a block that has only the track's records. Returns 0 or -ENOMEM. */
int gpu_reader_add(struct gpu_reader *reader, struct store *store, struct name_meanings *meanings,
		   const struct block *block);
/* Returns roughly how much memory it holds. */
size_t gpu_reader_bytes(const struct gpu_reader *reader);
/* Forgets the records, and keeps their memory. */
void gpu_reader_forget(struct gpu_reader *reader);
void gpu_reader_release(struct gpu_reader *reader);
