/* The earliest gaps in tracing that an answer has met, sorted by time. */
#pragma once

#include "daemon/store/read/snapshot.h"

#define GAP_LIST_MAX 100

/* A struct of zeros is an empty list. */
struct gap_list {
	size_t count;
	Kprof__Gap *items[GAP_LIST_MAX];
	/* This many later gaps found no room. */
	uint64_t left_out;
};

/*
 * Adds a gap that lasted for `window`, as gap_window gives it. The gap's reason and the source's
 * host, pid, job and rank are copied. Returns 0 or -ENOMEM.
 */
int gap_list_add(struct gap_list *list, const struct gap *gap, struct window window,
		 const Kprof__Source *source);
void gap_list_release(struct gap_list *list);

/* Returns the static code of the caveat that counts such a gap. `reason` may be NULL. */
const char *gap_code(Kprof__TracingState state, const char *reason);
