/* Fetches what each rank has spent in each kernel, and keeps only the numbers that are compared. */
#pragma once

#include "proto/wire/job.h"
#include "tools/kprofctl/views/groups.h"

/* The calls of one kernel, or of one shape of it, by one rank on one GPU. There is at least one. */
struct kernel_sum {
	struct lasting_keys keys;
	uint64_t count;
	uint64_t total_ns;
	uint64_t max_ns;
	/* This is the sum of the calls' squared differences from their mean. */
	double m2;
};

/* It owns its items, which are sorted by job and borrow from the answer. A zeroed one is empty. */
struct kernel_sums {
	struct kernel_sum *items;
	size_t count;
	size_t capacity;
	struct answer answer;
};

/* Some neighbouring items of a `struct kernel_sums`. */
struct kernel_slice {
	const struct kernel_sum *items;
	size_t count;
};

enum kernel_sums_mode {
	KERNEL_SUMS_BY_NAME,
	/* This gives the same, and leaves out of the request what release 0.1.0 refuses. */
	KERNEL_SUMS_OF_FIRST_RELEASE,
	/* This needs single records. */
	KERNEL_SUMS_BY_SHAPE,
};

/* The caller releases *sums, also after a failure. Returns an exit status, and prints any error. */
int kernel_sums_fetch(const struct session *session, const struct filter_list *filters,
		      enum kernel_sums_mode mode, struct kernel_sums *sums);
void kernel_sums_release(struct kernel_sums *sums);

/* Returns the items of one job, or of the processes that have none. */
struct kernel_slice kernel_sums_of_job(const struct kernel_sums *sums, struct job job);

static inline struct kernel_slice kernel_sums_all(const struct kernel_sums *sums)
{
	return (struct kernel_slice){sums->items, sums->count};
}
