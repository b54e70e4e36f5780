/*
 * Turns a column into small numbers, by keeping only how far each value is from a guess. The
 * arithmetic wraps, so nothing is lost whatever the values are.
 */
#pragma once

#include "daemon/store/format/block.h"

/* Writes a column's differences from its guesses. `memory` has room for a value per shape. */
void predict_subtract(const struct block *block, enum column column, uint64_t *memory,
		      uint64_t *residuals);
/*
 * Turns a column of differences back into values, in place. The columns that are stored before it
 * must be restored already. `memory` has room for a value per shape.
 */
void predict_restore(struct block *block, enum column column, uint64_t *memory);
