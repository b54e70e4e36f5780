/* The search of one track within one transaction. Errors stick in store->db. */
#pragma once

#include "daemon/store/steps/load.h"

/* Beside its records, a timeline costs as much as this many more. */
#define RECORDS_PER_TIMELINE 4096

struct turn {
	struct step_track track;
	/* This is what memory holds of the track, or NULL. */
	struct ahead_track *ahead;
	/* Unless the track is followed, it uses these and the reader of store->steps. */
	struct host_blocks host;
};

/* Reads the track's row. It needs store->steps. The caller ends the turn, also after a failure. */
void turn_begin(struct store *store, int64_t source, uint64_t device, struct turn *turn);
void turn_end(struct turn *turn);
/* Loads the GPU records of the next timeline, as steps_load_gpu does. */
bool turn_load(struct store *store, struct turn *turn, struct timeline *timeline);
/*
 * Completes a timeline that has its GPU records, and runs the finder on it. Returns how many of
 * those records the finder has moved past.
 */
size_t turn_run(struct store *store, struct turn *turn, struct timeline *timeline,
		struct found_steps *found);
/* Sets the finder to what an early result left. */
void turn_restore(struct turn *turn, const struct early_result *result);
/* Puts the finder into store->encoded, and returns a hash of that and its time. */
uint64_t turn_encode_finder(struct store *store, const struct turn *turn);
