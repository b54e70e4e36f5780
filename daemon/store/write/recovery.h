/*
 * Keeps the store going when its file is damaged, removed or replaced. Only the writer thread may
 * call these functions, and only between transactions.
 */
#pragma once

#include "daemon/store/recovery/running.h"
#include "daemon/store/write/store.h"

struct recovery {
	struct store *store;
	/* The file has gone in this way, and the next one has yet to note it. It may be NULL. */
	const char *change;
	struct running running;
	/* A rebuild is not tried before this time on the steady clock. */
	uint64_t rebuild_ns;
	uint64_t rebuild_pause_ns;
	uint64_t measured_ns;
};

/* Opens a store from store_new as store_open would, but rebuilds it if it is damaged. */
int recovery_open(struct recovery *recovery, struct store *store, struct failure *failure);
/* Returns whether the file cannot be written as it is, and it is time to do something about it. */
bool recovery_is_due(struct recovery *recovery);
/* Rebuilds or reopens the store. After a failure, store_failure says why. */
int recovery_run(struct recovery *recovery);
/* Deletes files that were set aside, if the store now needs their room under max_disk. */
void recovery_make_room(struct recovery *recovery);
void recovery_release(struct recovery *recovery);
