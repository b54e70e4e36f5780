/*
 * Passes records from the tracers to their audiences: the daemon, the profiler object, or both. Any
 * thread may call these functions, and none changes errno.
 */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/process/switches.h"

enum audience {
	AUDIENCE_STREAM = 1 << 0,  /* the daemon */
	AUDIENCE_PROFILE = 1 << 1, /* the profiler's open span */
};

#define AUDIENCE_COUNT 2

/*
 * Returns the bits of the audiences for a record. What only the profiler object asks for is sent to
 * the daemon too, so that its span is whole in the store.
 */
static inline unsigned dispatch_audiences(bool streamed, bool profiled)
{
	if (!profiled)
		return streamed ? AUDIENCE_STREAM : 0;
	return AUDIENCE_PROFILE | (switches_is_sending(UINT64_MAX) ? AUDIENCE_STREAM : 0);
}

/* Passes the record on. It fails as kprof_kernel_record does, and then counts the loss. */
int dispatch_record(const struct record *record, unsigned audiences);
/*
 * Passes on a record whose metrics come straight from the program, and so must be checked and
 * copied first. It fails as dispatch_record does.
 */
int dispatch_with_given_metrics(const struct record *record, unsigned audiences);
/* Counts a record that has just failed with `rc`, and returns `rc`. */
int dispatch_loss(int rc, unsigned audiences);
/* Counts a failed record in the minute of its start, or now if that is 0, and returns `rc`. */
int dispatch_loss_at(int rc, unsigned audiences, uint64_t start_ns);

struct metrics {
	size_t count;
	struct kprof_metric items[KPROF_METRICS_MAX];
};

/*
 * Copies the given metrics, and adds up values that have the same name. Returns -EINVAL if one has
 * no name, -E2BIG if a limit is passed, or -ENOBUFS if a name cannot be kept.
 */
int metrics_add(struct metrics *metrics, const struct kprof_metric *given, size_t count);
