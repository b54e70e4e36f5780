/* Finds out what the host was doing during idle intervals, from its calls and ranges. */
#pragma once

#include "daemon/query/idle/names.h"

/* The best range so far. `name` is NULL if there is none. */
struct host_range {
	const struct idle_name *name;
	uint64_t duration_ns;
};

/* The caller sets the first three fields and zeroes the others. */
struct host_search {
	struct window idle;
	/* These are of the record that ends the interval. */
	const struct track *track;
	uint64_t correlation;

	struct idle_host found;
	/* This thread made the launch call, if found.launched_ns is set. */
	uint64_t thread;
	/* This is the loader's range, or else the innermost that holds half of the interval. */
	struct host_range range;
	/* With found.synchronised, these are the call, when it ran, and the range around it. */
	const struct idle_name *call;
	struct window call_window;
	struct host_range call_range;
};

struct host_block_list {
	struct host_block *items;
	size_t count;
	size_t capacity;
};

/* It reads the host's records of one track. */
struct host_reader {
	struct answer *answer;
	const struct track *track;
	struct idle_name **names;
	struct host_block_list launches;
	struct host_block_list syncs;
	struct host_block_list ranges;
};

/*
 * Lists the track's blocks for idle intervals within the window. The reader borrows the table of
 * names, and needs the same snapshot to stay open. The caller releases it, also after a failure.
 */
int host_reader_open(struct host_reader *reader, struct answer *answer, const struct track *track,
		     struct window window, struct idle_name **names);
/* Fills in the searches that are of the reader's track. They must be sorted by time. */
int host_reader_search(struct host_reader *reader, struct host_search *searches, size_t count);
void host_reader_release(struct host_reader *reader);
