/* Matches launch calls with the records of a timeline, by their correlation ids. */
#pragma once

#include "daemon/steps/timeline.h"
#include "proto/model/records.h"

struct launch_call {
	uint64_t id;
	uint64_t start_ns;
	uint64_t end_ns;
};

/* The calls of one block that have an id. All zeros is an empty list. */
struct launch_calls {
	struct launch_call *items;
	size_t count;
	uint64_t lowest_id;
	uint64_t highest_id;
};

/* The caller frees the items. Returns 0 or -ENOMEM. */
int launch_calls_init(struct launch_calls *calls, const struct records *records);

/* Start it with the timeline, which it borrows, and zeros. */
struct launch_matcher {
	struct timeline *timeline;
	/* This hash table has 1 plus the first record of each id, and 0 in its unused slots. */
	uint32_t *slots;
	unsigned slot_bits;
	/* No record has an id outside this range, once that is known. */
	bool knows_range;
	uint64_t lowest_id;
	uint64_t highest_id;
	/* Several records have the same id, as those of a graph do. */
	bool ids_repeat;
	bool matched_any;
};

/* Returns whether any of the calls may be that of a record. It does not read their items. */
bool launch_matcher_needs(struct launch_matcher *matcher, const struct launch_calls *calls);
/* Takes the launch calls that began in the span. Returns 0 or -ENOMEM. */
int launch_matcher_add(struct launch_matcher *matcher, const struct launch_calls *calls,
		       struct time_span span);
/* Completes the timeline's launched_ns, and releases the matcher. Call it also after a failure. */
void launch_matcher_finish(struct launch_matcher *matcher);
