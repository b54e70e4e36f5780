/*
 * Carries the connected sources from a file that has gone over to the next one. A program describes
 * its GPUs and its state only once, and does not learn that the file has changed.
 */
#pragma once

#include "daemon/store/sqlite/db.h"

/* All zeros is an empty list. */
struct running {
	struct running_row *rows;
};

/* Adds the connected sources, with their devices and open gaps and spans, as far as they are read.
 */
void running_remember(struct running *running, struct db *db);
/* Writes them into another store, in its transaction. Their records stay behind. */
void running_restore(const struct running *running, struct db *db, uint64_t now_ns,
		     uint64_t arrival_ns);
void running_release(struct running *running);
