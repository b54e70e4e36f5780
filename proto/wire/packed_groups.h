/*
 * The layout of Reply.packed_groups. A job's ranks and kernels make tens of thousands of groups, in
 * which the same few texts recur. So each set of keys is sent once, in Reply.group_keys, and a
 * group is a run of numbers. It refers to keys by their place among all those of the answer.
 */
#pragma once

#include <stdint.h>

struct packed_group {
	/* These keys have the kernel, the minute and the hour. */
	uint64_t work_keys;
	/* These have all the others, such as the rank and the GPU. */
	uint64_t other_keys;
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	double m2;
	uint64_t last_start_ns;
};

/* A group is followed by one of these for each of QueryRequest.metrics. */
struct packed_metric {
	/* It is 0 if the group lacks the metric. */
	uint64_t count;
	double sum;
};
