/*
 * Turns a column into small numbers, by keeping only how far each value is from a guess. The
 * arithmetic wraps, so nothing is lost whatever the values are.
 */
#pragma once

#include "daemon/store/format/block.h"

/* `memory` has room for a value per shape. */
void predict_subtract(const struct block *block, enum column column, uint64_t *memory,
		      uint64_t *residuals);
/* The reverse, in place. */
void predict_restore(struct block *block, enum column column, uint64_t *memory);
