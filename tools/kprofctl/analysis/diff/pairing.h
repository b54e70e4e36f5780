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

/* One kernel; several if renumbered kernels cannot be paired; or none, with a count of 0. */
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

/* Borrows the kernels and their names. All zeros is an empty one. */
struct pairs {
	struct pair *items;
	size_t count;
};

/*
 * The sides are grouped by kernel alone. Each kernel ends up in exactly one pair. The caller
 * releases *pairs, also after a failure.
 */
int pairs_find(const struct groups sides[SIDE_COUNT], struct pairs *pairs);
void pairs_release(struct pairs *pairs);
