/* Passes records to those who want them. Any thread. Nothing here changes errno. */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/process/switches.h"

enum audience {
	AUDIENCE_STREAM = 1 << 0,  /* the daemon */
	AUDIENCE_PROFILE = 1 << 1, /* the profiler's open span */
};

#define AUDIENCE_COUNT 2

/* What only a profiler asks for is sent too, so that its span is whole in the store. */
static inline unsigned dispatch_audiences(bool streamed, bool profiled)
{
	if (!profiled)
		return streamed ? AUDIENCE_STREAM : 0;
	return AUDIENCE_PROFILE | (switches_is_sending(UINT64_MAX) ? AUDIENCE_STREAM : 0);
}

/* Fails as kprof_kernel_record does, and counts the loss. */
int dispatch_record(const struct record *record, unsigned audiences);
/* Likewise, for metrics as the program gave them. */
int dispatch_with_given_metrics(const struct record *record, unsigned audiences);
/* Counts a record that failed with `rc`, and returns that. */
int dispatch_loss(int rc, unsigned audiences);
/* Counts a failed record in the minute of its start, or now if that is 0, and returns `rc`. */
int dispatch_loss_at(int rc, unsigned audiences, uint64_t start_ns);

struct metrics {
	size_t count;
	struct kprof_metric items[KPROF_METRICS_MAX];
};

/* Copies them, and adds up values of one name. -EINVAL: no name. -E2BIG: over a limit. */
int metrics_add(struct metrics *metrics, const struct kprof_metric *given, size_t count);
