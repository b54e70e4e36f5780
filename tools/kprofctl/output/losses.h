/* Defines the columns that count lost records. Coverage and the list of sources share them. */
#pragma once

#include "tools/kprofctl/output/cell.h"

enum loss_column {
	LOSS_DROPPED,
	LOSS_BUFFER_FULL,
	LOSS_CUPTI,
	LOSS_LIMIT,
	LOSS_INVALID,
	LOSS_COLUMN_COUNT
};

/* Initializers for LOSS_COLUMN_COUNT columns in a row. */
/* clang-format off */
#define LOSS_COLUMNS \
	{"dropped", "DROPPED", CELL_COUNT, .dispensable = 0}, \
	{"dropped_by_cause.buffer_full", NULL, CELL_COUNT, .dispensable = 0}, \
	{"dropped_by_cause.cupti", NULL, CELL_COUNT, .dispensable = 0}, \
	{"dropped_by_cause.limit", NULL, CELL_COUNT, .dispensable = 0}, \
	{"invalid", "INVALID", CELL_COUNT, .dispensable = 1, .only_if_nonzero = true}
/* clang-format on */

/*
 * Sets the cells from `losses`, which is indexed by LossCause. A cause that this version does not
 * know counts as dropped.
 */
void losses_fill(const uint64_t *losses, size_t count, struct cell cells[LOSS_COLUMN_COUNT]);
