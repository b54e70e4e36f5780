/* Keeps the CUPTI tracer's state, and dates each change of it for coverage. */
#include "client-lib/tracers/cupti/state.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "client-lib/base/log.h"
#include "client-lib/tracers/cupti/buffer_pool.h"
#include "proto/util/clock.h"

#define SILENCE_NS (5 * SECOND_NS)

const char state_hidden_reason[] = "a CUPTI record of an unknown kind hid the rest of its buffer";
const char state_silent_reason[] = "the GPU is idle, or another profiler took over";
static const char yielded_reason[] = "another profiler is using CUPTI";

static const char *_Atomic stop_reason;
static const char *_Atomic wait_reason;
/* This keeps wait_reason until state_status has given it: a wait can end before anyone asks. */
static const char *_Atomic untold_wait_reason;
/* Each time says since when the tracer has been in that state, or is 0 if that is not known. */
static atomic_uint_fast64_t stopped_since_ns;
static atomic_uint_fast64_t yielded_since_ns;
static atomic_uint_fast64_t hidden_since_ns;
/* When CUPTI got the earliest buffer that was thrown away after a stop. */
static atomic_uint_fast64_t unread_since_ns = UINT64_MAX;
static atomic_uint_fast64_t came_back_ns;
/* What state_status gave last. */
static atomic_uint_fast64_t reported_yield_ns;
static atomic_bool reported_silence;
static atomic_uint_fast64_t complete_until_ns;
static atomic_uint_fast64_t active_since_ns;
static atomic_uint_fast64_t last_activity_ns;

void state_stop(const char *reason)
{
	const char *none = NULL;
	if (atomic_compare_exchange_strong(&stop_reason, &none, reason))
		log_line("not tracing: %s", reason);
}

void state_stop_since(const char *reason, uint64_t since_ns)
{
	if (!stop_reason)
		stopped_since_ns = since_ns;
	state_stop(reason);
}

bool state_is_stopped(void)
{
	return stop_reason != NULL;
}

void state_wait(const char *reason)
{
	log_line("not tracing yet: %s", reason);
	wait_reason = untold_wait_reason = reason;
}

void state_end_wait(void)
{
	came_back_ns = clock_wall_ns();
	wait_reason = NULL;
}

void state_yield(uint64_t since_ns)
{
	log_line("not tracing for now: %s", yielded_reason);
	yielded_since_ns = since_ns;
}

void state_come_back(void)
{
	log_line("tracing again: the other profiler has stopped");
	complete_until_ns = came_back_ns = clock_wall_ns();
	yielded_since_ns = 0;
}

bool state_is_yielded(void)
{
	return yielded_since_ns != 0;
}

bool state_yield_is_reported(void)
{
	return reported_yield_ns == yielded_since_ns;
}

const char *state_obstacle(void)
{
	if (stop_reason)
		return stop_reason;
	return yielded_since_ns ? yielded_reason : wait_reason;
}

uint64_t state_note_complete_until(uint64_t time_ns)
{
	return atomic_exchange(&complete_until_ns, time_ns);
}

void state_note_activity(void)
{
	uint64_t now_ns = clock_wall_ns();
	if (now_ns > last_activity_ns + SILENCE_NS)
		active_since_ns = now_ns;
	last_activity_ns = now_ns;
}

bool state_is_silent(void)
{
	return clock_wall_ns() > last_activity_ns + SILENCE_NS;
}

void state_note_hidden(uint64_t since_ns)
{
	if (!hidden_since_ns)
		hidden_since_ns = since_ns;
}

void state_note_unread(uint64_t acquired_ns)
{
	uint_fast64_t seen = unread_since_ns;
	while (acquired_ns < seen &&
	       !atomic_compare_exchange_weak(&unread_since_ns, &seen, acquired_ns))
		continue;
}

/* A buffer that never came back, or was not read, marks the time from which records are missing. */
static uint64_t missing_since_ns(void)
{
	if (stopped_since_ns)
		return stopped_since_ns;
	uint64_t acquired_ns = buffer_pool_oldest_ns(UINT64_MAX);
	uint64_t since_ns = MIN(unread_since_ns, complete_until_ns);
	return acquired_ns ? MIN(acquired_ns, since_ns) : since_ns;
}

static struct tracing_status present_status(void)
{
	const char *reason = stop_reason;
	uint64_t yielded_ns = yielded_since_ns;
	/* kprof had CUPTI until it yielded, so the silence before was idleness, and is no gap. */
	if (atomic_exchange(&reported_silence, false) && yielded_ns && !reason)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_TRACING, yielded_ns - 1,
					       NULL};
	reported_yield_ns = yielded_ns;
	if (reason)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN,
					       missing_since_ns(), reason};
	if (yielded_ns)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN, yielded_ns,
					       yielded_reason};
	if (hidden_since_ns)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_PARTIAL, hidden_since_ns,
					       state_hidden_reason};
	reported_silence = state_is_silent();
	if (reported_silence)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_SILENT, last_activity_ns,
					       state_silent_reason};
	return (struct tracing_status){KPROF__TRACING_STATE__STATE_TRACING, active_since_ns, NULL};
}

struct tracing_status state_status(void)
{
	const char *waiting = atomic_exchange(&untold_wait_reason, NULL);
	if (!waiting && !stop_reason)
		waiting = wait_reason;
	if (waiting)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN, 0, waiting};
	struct tracing_status status = present_status();
	/* An earlier time would cut short the gap that another profiler made. */
	if (status.since_ns < came_back_ns)
		status.since_ns = came_back_ns;
	return status;
}
