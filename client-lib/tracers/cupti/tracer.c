/* The CUPTI tracer, as the sender thread and the profiler object see it. */
#include <errno.h>

#include "client-lib/capture/capture.h"
#include "client-lib/process/switches.h"
#include "client-lib/tracers/cupti/activity.h"
#include "client-lib/tracers/cupti/buffer_pool.h"
#include "client-lib/tracers/cupti/control.h"
#include "client-lib/tracers/cupti/driver/contexts.h"
#include "client-lib/tracers/cupti/driver/devices.h"
#include "client-lib/tracers/cupti/injection.h"
#include "client-lib/tracers/cupti/sharing.h"
#include "client-lib/tracers/cupti/state.h"
#include "proto/util/clock.h"

/* How often the end of a span asks for buffers that hold another thread's unfinished work. */
#define SPAN_FLUSHES 20

static const char inherited[] = "CUPTI was started before this process was forked";

static void collect(void)
{
	if (!sharing_begin_use(true))
		return;
	control_flush();
	/* Calls to the driver would show in another profiler's trace. */
	if (!state_is_yielded() || guest_is_done())
		devices_describe();
	sharing_end_use();
}

static void force(Kprof__OrderDone *done)
{
	if (!sharing_begin_use(true))
		return;
	/* First what has finished, so that a record that merely lacks timestamps is not listed. */
	control_flush();
	activity_list_unfinished(done);
	control_flush_by_force();
	activity_list_unfinished(NULL);
	sharing_end_use();
}

static void set_paused(bool paused)
{
	control.streaming = !paused;
	if (sharing_begin_use(true))
		sharing_end_use();
}

static void stop(bool daemon_listens)
{
	if (!sharing_begin_use(true))
		return;
	if (daemon_listens) {
		/* Only a plain flush can show that CUPTI has run out of device buffers. */
		control_flush();
		control_flush_by_force();
		devices_describe();
	}
	sharing_shut_down();
	sharing_end_use();
}

static struct tracing_status status(void)
{
	/* The parent's thread may have held any lock. */
	if (sharing_is_inherited())
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN, 0,
					       inherited};
	return state_status();
}

void cupti_tracer_start(void)
{
	control.streaming = true;
	state_note_activity();
	/*
	 * A profiler object that has the lock may be waiting for the driver, which is waiting for
	 * us. It switches the kinds on as it leaves, or else the sender thread does.
	 */
	if (sharing_begin_use(false))
		sharing_end_use();
}

const char *cupti_tracer_obstacle(void)
{
	/* Not even the profiler object may load CUPTI into a process that the policy left out. */
	if (switches_untraced_reason())
		return switches_untraced_reason();
	if (!sharing_begin_use(true))
		return sharing_is_inherited() ? inherited : "the program is exiting";
	struct timebase unused;
	if (!state_is_yielded())
		control_check_clock(&unused);
	sharing_end_use();
	return state_obstacle();
}

static int prepare_spans(void *context)
{
	(void)context;
	return cupti_tracer_obstacle() ? -ENODEV : 0;
}

static int start_span(void *context)
{
	(void)context;
	if (!sharing_begin_use(true))
		return -ENODEV;
	/* Earlier drops and invalid records are not this span's. */
	control_flush();
	control.heard_in_span = false;
	control.profiled = true;
	sharing_end_use();
	control.profiled = !state_obstacle();
	return control.profiled ? 0 : -ENODEV;
}

static int synchronize_span(void *context)
{
	(void)context;
	return contexts_synchronize();
}

/* Never by force, which would spoil the records of work that other threads have launched since. */
static int collect_span(void *context)
{
	(void)context;
	if (!sharing_begin_use(true))
		return -ENODEV;
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	uint64_t total = buffer_pool_total();
	control_flush();
	for (int tries = 1;
	     tries < SPAN_FLUSHES && !state_obstacle() && buffer_pool_oldest_ns(total); tries++) {
		nanosleep(&pause, NULL);
		contexts_synchronize();
		control_flush();
	}
	const char *obstacle = state_obstacle();
	if (obstacle)
		capture_warn(obstacle);
	else if (buffer_pool_oldest_ns(total))
		capture_warn("CUPTI holds back a buffer of this span");
	else if (!control.heard_in_span)
		capture_warn(state_silent_reason);
	devices_describe();
	control.profiled = false;
	sharing_end_use();
	return obstacle ? -ENODEV : 0;
}

struct tracer cupti_tracer = {
	.status = status,
	.collect = collect,
	.force = force,
	.pause = set_paused,
	.stop = stop,
	.profiler_bit = KPROF_TRACER_GPU,
	.span_calls = {.prepare = prepare_spans,
		       .start = start_span,
		       .synchronize = synchronize_span,
		       .collect = collect_span},
};
