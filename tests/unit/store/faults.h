/*
 * Makes the Nth allocation or the Nth write fail, in the store and in SQLite under it. Syncs count
 * as writes, and otherwise do nothing, which keeps these tests fast.
 */
#pragma once

#include <stdbool.h>

enum fault {
	FAULT_ALLOCATION,
	FAULT_WRITE,
};

/* With `lasting`, all later ones fail too. */
void faults_arm(enum fault fault, long nth, bool lasting);
/* Whether it has struck since it was armed. */
bool faults_disarm(void);
/* From now on, only every Nth of SQLite's own allocations counts and can fail. */
void faults_sample_sqlite(long stride);
