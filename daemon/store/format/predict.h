/*
 * Turns a column into small numbers, by keeping only how far each value is from a guess. The
 * arithmetic wraps, so nothing is lost whatever the values are.
 */
#pragma once

#include "daemon/store/format/block.h"

/*
 * Returns a column's differences from its guesses, for which `residuals` has room. `memory` has
 * room for a value per shape.
 */
const uint64_t *predict_subtract(const struct block *block, enum column column, uint64_t *memory,
				 uint64_t *residuals);
/* Returns the set of columns that the guess of this one rests on. They are stored before it. */
unsigned predict_inputs(enum column column);
/*
 * Turns a column of differences back into values, in place. Its inputs must be restored already.
 * `memory` has room for a value per shape.
 */
void predict_restore(struct block *block, enum column column, uint64_t *memory);
