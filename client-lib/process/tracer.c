/* Walks the list of tracers, and merges their statuses into that of the process. */
#include "client-lib/process/tracer.h"

#include <errno.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"

void tracer_note_degraded(struct tracer *tracer, const char *reason)
{
	static atomic_uint_fast64_t reason_count;
	int program_errno = errno;
	log_line("%s", reason);
	errno = program_errno;
	tracer->degraded_reason = reason;
	tracer->degraded_number = ++reason_count;
}

void tracer_mark_attached(struct tracer *tracer)
{
	tracer->attached = true;
}

tracer_set tracers_attached(void)
{
	tracer_set set = 0;
	for (size_t i = 0; tracer_list[i]; i++)
		if (tracer_list[i]->attached)
			set |= 1U << i;
	return set;
}

/* Removes the first tracer from the set and returns it, or returns NULL if the set is empty. */
static const struct tracer *take_first(tracer_set *set)
{
	ASSERT_UNLOCKED();
	if (!*set)
		return NULL;
	const struct tracer *tracer = tracer_list[__builtin_ctz(*set)];
	*set &= *set - 1;
	return tracer;
}

static const char *newest_degraded_reason(void)
{
	const char *reason = NULL;
	uint64_t newest = 0;
	for (size_t i = 0; tracer_list[i]; i++) {
		uint64_t number = tracer_list[i]->degraded_number;
		if (number > newest) {
			newest = number;
			reason = tracer_list[i]->degraded_reason;
		}
	}
	return reason;
}

struct tracing_status tracers_status(tracer_set set)
{
	struct tracing_status merged = {.state = KPROF__TRACING_STATE__STATE_TRACING};
	for (const struct tracer *tracer; (tracer = take_first(&set));) {
		if (!tracer->status)
			continue;
		struct tracing_status status = tracer->status();
		if (status.state != KPROF__TRACING_STATE__STATE_TRACING)
			return status;
		if (status.since_ns > merged.since_ns)
			merged.since_ns = status.since_ns;
	}
	merged.reason = newest_degraded_reason();
	if (merged.reason)
		merged.state = KPROF__TRACING_STATE__STATE_PARTIAL;
	return merged;
}

void tracers_collect(tracer_set set)
{
	for (const struct tracer *tracer; (tracer = take_first(&set));)
		if (tracer->collect)
			tracer->collect();
}

void tracers_force(tracer_set set, Kprof__OrderDone *done)
{
	for (const struct tracer *tracer; (tracer = take_first(&set));)
		if (tracer->force)
			tracer->force(done);
}

void tracers_pause(tracer_set set, bool paused)
{
	for (const struct tracer *tracer; (tracer = take_first(&set));)
		if (tracer->pause)
			tracer->pause(paused);
}

void tracers_stop(tracer_set set, bool daemon_listens)
{
	for (const struct tracer *tracer; (tracer = take_first(&set));)
		if (tracer->stop)
			tracer->stop(daemon_listens);
}

void tracers_after_fork(void)
{
	for (size_t i = 0; tracer_list[i]; i++)
		tracer_list[i]->attached = false;
}
