/* Reads a block and picks its selected records. Needs an open snapshot. */
#pragma once

#include "daemon/query/answer/answer.h"

struct picked {
	struct known_source *source;
	struct block block;
	enum family family;
	/* One for each name of the block. */
	struct known_name **names;
	/* The selected rows, in the block's order. */
	size_t count;
	uint32_t *rows;
};

/* Reads a block that is wanted. A damaged one is noted in the coverage, and comes back empty. */
int picking_read(struct answer *answer, const struct block_row *row, struct block *block);
/* Picks within `window` too. The caller releases *picked, also after a failure. */
int picking_pick(struct answer *answer, const struct block_row *row, struct window window,
		 struct picked *picked);
void picked_release(struct picked *picked);

static inline const struct block_shape *picked_shape(const struct picked *picked, size_t row)
{
	return &picked->block.shapes[picked->block.records.columns[COLUMN_SHAPE][row]];
}

/* Notes in the coverage where selected records in the window are no longer kept. */
int picking_note_gone(struct answer *answer, struct window window);
