/*
 * Attributes records to the ranges that launched them. A record's correlation id leads to its
 * launch call, and that call's thread and time to the ranges that were open. The answer's snapshot
 * must be open for all of these functions but the last.
 */
#pragma once

#include "daemon/query/block_filter.h"

/* A block must have been read with these parts, for its records to be attributed. */
#define ATTRIBUTION_PARTS (CODEC_TIMES | COLUMN_BIT(COLUMN_CORRELATION))

/* Says which of the ranges that were open a record is attributed to. */
enum range_choice {
	RANGE_INNERMOST,
	RANGE_OUTERMOST,
	/* The innermost of those that a --range filter matches. */
	RANGE_SELECTED,
};

/*
 * Sets one entry of `ranges` for each selected row, to the name of its range or to NULL. The names
 * belong to the answer's catalog.
 */
int attribution_find(struct answer *answer, const struct filtered_block *filtered,
		     enum range_choice choice, const struct known_name **ranges);
/* Takes the rows that a --range filter leaves out off the list of selected rows. */
int attribution_filter_rows(struct answer *answer, struct filtered_block *filtered);
/* Removes the records that a --range filter leaves out from a block of GPU records. */
int attribution_filter_block(struct answer *answer, struct known_source *source,
			     struct block *block);
/* Forgets which blocks each source has. That list holds only for the snapshot that it came from. */
void attribution_release(struct answer *answer);
