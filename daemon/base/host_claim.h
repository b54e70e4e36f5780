/*
 * Keeps a store on a network file system to one host at a time. SQLite's WAL index is shared
 * memory, so even a reader on a second host can corrupt the file. A daemon has one store, and so
 * one claim.
 */
#pragma once

#include <stdbool.h>

#include "proto/util/failure.h"

/*
 * Returns -EBUSY if another host writes the store at `db`. Otherwise, unless `read_only`, it claims
 * the store if that is on a network file system. It may wait half a minute to learn that a host is
 * gone.
 */
int host_claim_take(const char *db, bool read_only, struct failure *failure);
/*
 * Any thread calls this before it writes. If this process was stopped for so long that another host
 * has taken the store over, it exits at once, since even closing the store would write to it.
 */
void host_claim_confirm(void);
/* Returns -EBUSY if this daemon only reads, and another host has begun to write. Any thread may
 * call. */
int host_claim_check_reader(struct failure *failure);
/* Gives the claim up, if there is one. Call this after the store has been closed. */
void host_claim_release(void);
