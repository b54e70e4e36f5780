/*
 * Works out the depths and self times of one thread's ranges. Each instant is the self time of the
 * open range that began last. Ranges may end in any order. All times are on the steady clock.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct nested_range {
	/* This is the open range that began before it, or NULL. */
	struct nested_range *outer;
	uint64_t began_ns;
	uint64_t depth;
	uint64_t self_ns;
};

/* A zeroed struct has no open range. */
struct nesting {
	struct nested_range *innermost;
	uint64_t open_count;
	/* Self time has been given out up to this time. */
	uint64_t charged_ns;
};

/* Gives the time since the last call to the innermost range. */
static inline void nesting_charge(struct nesting *nesting, uint64_t now_ns)
{
	if (nesting->innermost)
		nesting->innermost->self_ns += now_ns - nesting->charged_ns;
	nesting->charged_ns = now_ns;
}

/* Opens the range, which must stay where it is until nesting_leave. */
static inline void nesting_enter(struct nesting *nesting, struct nested_range *range,
				 uint64_t now_ns)
{
	nesting_charge(nesting, now_ns);
	*range = (struct nested_range){
		.outer = nesting->innermost, .began_ns = now_ns, .depth = nesting->open_count++};
	nesting->innermost = range;
}

/* Closes an open range. Its depth and self time are then final. */
static inline void nesting_leave(struct nesting *nesting, struct nested_range *range,
				 uint64_t now_ns)
{
	nesting_charge(nesting, now_ns);
	struct nested_range **link = &nesting->innermost;
	while (*link && *link != range)
		link = &(*link)->outer;
	*link = range->outer;
	nesting->open_count--;
}

/*
 * Takes the time in which a finished child overlaps the innermost range off that range's self time.
 * The child's start and end are on the wall clock.
 */
void nesting_deduct(struct nesting *nesting, uint64_t start_ns, uint64_t end_ns, uint64_t now_ns);
