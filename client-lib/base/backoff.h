/*
 * Spaces out the tries of something that keeps failing, so that not every record pays for one.
 * Any thread may call these functions, without a lock.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "proto/util/clock.h"

/* This many failures in a row are tried again at once, since a single one may pass. */
#define BACKOFF_FREE_FAILURES 3
#define BACKOFF_WAIT_NS (50 * MILLISECOND_NS)

/* A zeroed struct says that the last try succeeded. */
struct backoff {
	atomic_uint failures;
	atomic_uint_fast64_t until_ns;
};

/* Returns whether it is too soon for another try. */
static inline bool backoff_is_waiting(const struct backoff *backoff)
{
	/* The coarse clock makes no system call, even on machines where the fine one does. */
	return backoff->failures > BACKOFF_FREE_FAILURES &&
	       clock_read_ns(CLOCK_MONOTONIC_COARSE) < backoff->until_ns;
}

/* Records whether a try succeeded. A success ends any wait. */
static inline void backoff_note(struct backoff *backoff, bool succeeded)
{
	if (!succeeded) {
		backoff->until_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE) + BACKOFF_WAIT_NS;
		backoff->failures++;
	} else if (backoff->failures) {
		backoff->failures = 0;
	}
}
