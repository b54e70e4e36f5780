/* One entry of the table of groups, which groups.c fills and groups_send.c sends. */
#pragma once

#include "daemon/query/statistics/key_values.h"

struct group {
	UT_hash_handle hh;
	struct rollup rollup;
	uint64_t *durations_ns;
	size_t duration_capacity;
	/* With the key "job", this is the job. It has an array's task if all sources agree. */
	struct job job;
	/* Earlier records ran this long in the group's interval, and its own this long after it. */
	uint64_t carried_in_ns;
	uint64_t carried_out_ns;
	/* There is a value for each key in use. */
	union key_value values[];
};
