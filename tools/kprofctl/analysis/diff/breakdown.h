/* Splits a comparison by something other than the kernel: by class, range, user or shape. */
#pragma once

#include "tools/kprofctl/analysis/diff/comparison.h"

enum breakdown_key {
	BREAKDOWN_CLASS,
	BREAKDOWN_RANGE,
	BREAKDOWN_USER,
	/* A part is one kernel with one grid and block. */
	BREAKDOWN_SHAPE,
	/* A part is one kernel with one block and register count, which autotuners vary. */
	BREAKDOWN_VARIANT,
};

/* Holds the calls of both runs that have one value of the key. */
struct part {
	struct pair pair;
	struct change change;
	/* This is the first of its groups, which has the key's value. */
	const Kprof__Group *keys;
	/* This is the change of that group's kernel as a whole. */
	const struct change *kernel;
};

/* Owns its parts, which borrow from the comparison and the groups. A zeroed one is empty. */
struct breakdown {
	/* The parts are sorted by key, so those of one kernel are adjacent. */
	struct part *parts;
	size_t count;
};

/*
 * Makes the parts from groups that are by kernel and by the key. Each call is scaled as its kernel
 * is in the comparison, so the parts' changes add up to the comparison's. The caller releases
 * *breakdown, also after a failure. Returns 0 or a negative errno.
 */
int breakdown_make(const struct comparison *comparison, const struct groups groups[SIDE_COUNT],
		   enum breakdown_key key, struct breakdown *breakdown);

/* Returns how many parts, from `first` on, belong to one kernel. */
size_t breakdown_kernel_parts(const struct breakdown *breakdown, size_t first);
void breakdown_release(struct breakdown *breakdown);
