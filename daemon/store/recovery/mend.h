/* Makes the rows that were salvaged agree with each other again. */
#pragma once

#include "daemon/store/recovery/salvage.h"

/* Mends salvage->to after salvage_copy, in a transaction, and adds to what was lost. Returns the
 * sticky error. */
int mend_salvaged(struct salvage *salvage, uint64_t now_ns);
