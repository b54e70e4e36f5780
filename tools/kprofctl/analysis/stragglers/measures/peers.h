/* Finds the members that do the same work, and so can be compared with each other. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/kernel_ratios.h"

/* The indexes of the members of one set of peers, sorted by rank. */
struct peer_set {
	const size_t *members;
	size_t count;
};

/* It owns its arrays. A zeroed one is empty. */
struct peer_sets {
	/* A member's peer_set is an index into these. Some may be empty. */
	struct peer_set *items;
	size_t count;
	size_t *order;
};

/*
 * Puts members that make the same calls into new sets, by setting their peer_set. `chosen` has the
 * indexes of the members to sort. With `one_job`, a member that is unlike all others joins the most
 * similar set; otherwise it stays alone. Returns 0 or -ENOMEM.
 */
int peers_by_calls(struct members *members, const size_t *chosen, size_t count, bool one_job,
		   struct peer_sets *sets);

/* What is known of a member when its set may be split. */
struct workload {
	/* This is the compute time of one step, or of some fixed number of calls. */
	double work_ns;
	/* Its GPU is known to be slow, so the time does not come from more work. */
	bool slow_gpu;
	/* Its kernels are all slower by about the same factor. */
	bool evenly_slow;
};

/* Returns a member's workload from the comparison with the set that makes the same calls. */
struct workload peers_workload(const struct kernel_ratios *by_name,
			       const struct kernel_ratios *by_shape, bool holds_parts,
			       double threshold);

/*
 * Splits each set whose members form equal, regular blocks with different amounts of work, as the
 * stages of a pipeline do. `loads` has an item for each member. Returns 0 or -ENOMEM.
 */
int peers_split_stages(struct members *members, const struct workload *loads, double threshold,
		       struct peer_sets *sets);

/* Returns whether the member sends to single ranks, as those that each hold a part of a model do.
 */
bool peers_holds_a_part(const struct member *member);

/*
 * Returns whether the member's slower kernels are known to come from its GPU. `by_shape` is its
 * result for kernels of equal shape, and is all zeros if shapes could not be read.
 */
bool peers_prove_slow_gpu(const struct kernel_ratios *by_name, const struct kernel_ratios *by_shape,
			  bool work_may_differ, double threshold);

void peer_sets_release(struct peer_sets *sets);
