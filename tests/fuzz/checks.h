/* What must hold of everything that a decoder lets through. Each aborts unless it does. */
#pragma once

#include "daemon/store/format/codec.h"
#include "daemon/store/format/rollup.h"

/* Its indexes and times are valid, it comes back unchanged from being stored, and it rolls up. */
void check_block(const struct block *block);
/* It comes back unchanged from being stored, merges, and gives an answer that a client takes. */
void check_rollup(const struct rollup *rollup);
