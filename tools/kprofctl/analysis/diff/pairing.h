/* Finds which kernels of two runs are the same kernel. */
#pragma once

#include "tools/kprofctl/views/groups.h"

enum side {
	SIDE_BASE,
	SIDE_NEW,
	SIDE_COUNT
};

enum match {
	MATCH_NONE, /* it is on one side only */
	MATCH_NAME,
	MATCH_SPELLING,
	MATCH_SUFFIX,
	MATCH_COUNT
};

/*
 * Holds one side of a pair. That is usually one kernel, but several if renumbered kernels cannot be
 * paired, and none, with a count of 0, if this side lacks the kernel.
 */
struct half {
	struct stats stats;
	const Kprof__Kernel *kernel; /* the first of them */
	const char **names;
	size_t name_count;
	size_t name_capacity;
};

struct pair {
	enum match match;
	struct half halves[SIDE_COUNT];
};

/* Owns the pairs, but borrows their kernels and names from the groups. A zeroed one is empty. */
struct pairs {
	struct pair *items;
	size_t count;
};

/*
 * Puts each kernel of both sides in exactly one pair. The sides must be grouped by kernel alone.
 * The caller releases *pairs, also after a failure. Returns 0 or a negative errno.
 */
int pairs_find(const struct groups sides[SIDE_COUNT], struct pairs *pairs);
void pairs_release(struct pairs *pairs);
