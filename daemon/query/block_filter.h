/* Reads a block and finds its selected records. The answer's snapshot must be open. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/store/format/codec.h"

struct filtered_block {
	struct known_source *source;
	struct block block;
	enum family family;
	/* This has the catalog's entry for each name of the block. */
	struct known_name **names;
	/* The selected rows, in the block's order. */
	size_t count;
	uint32_t *rows;
};

/* Returns whether some selected kind is of that family. */
bool block_filter_wants_family(const struct selection *selection, enum family family);

/*
 * Reads a whole block, which the caller releases. A damaged block is noted in the coverage, and
 * comes back empty.
 */
int block_filter_read(struct answer *answer, const struct block_row *row, struct block *block);
/* Does what block_filter_read does, for some of the columns and parts that codec.h lists. */
int block_filter_read_parts(struct answer *answer, const struct block_row *row, unsigned wanted,
			    struct block *block);
/* Returns 1 and sets *source if the block may have selected records, 0 if not, or an error. */
int block_filter_source(struct answer *answer, const struct block_row *row,
			struct known_source **source);
/*
 * Reads a block unless it can have no selected record, and lists those that start within `window`.
 * The block has CODEC_TIMES and the `wanted` parts. The caller releases *filtered, even after a
 * failure.
 */
int block_filter_apply(struct answer *answer, const struct block_row *row, struct window window,
		       unsigned wanted, struct filtered_block *filtered);
/*
 * Does what block_filter_apply does, but lists the records of selected names that run during the
 * answer's window, wherever they start. It leaves filters on GPUs and ranges to the caller.
 */
int block_filter_running(struct answer *answer, const struct block_row *row, unsigned wanted,
			 struct filtered_block *filtered);
void filtered_block_release(struct filtered_block *filtered);

static inline const struct block_shape *filtered_block_shape(const struct filtered_block *filtered,
							     size_t row)
{
	return &filtered->block.shapes[filtered->block.records.columns[COLUMN_SHAPE][row]];
}

/* Notes in the coverage where selected records in the window are no longer kept. */
int block_filter_note_gone(struct answer *answer, struct window window);
