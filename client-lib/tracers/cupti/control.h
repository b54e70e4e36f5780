/* Starts CUPTI, switches kprof's activity kinds and settings, and flushes. */
#pragma once

#include <stdatomic.h>

#include "client-lib/tracers/cupti/timebase.h"

/* What the buffer callbacks need to know. They read it without the lock. */
struct control {
	struct library cupti;
	/* The injection has asked for tracing, and it is not paused. */
	atomic_bool streaming;
	/* A span of the profiler object is open, or its records are being collected. */
	atomic_bool profiled;
	/* No kind may be enabled, whoever asks, because MPS may be in use. */
	atomic_bool held_back;
	atomic_bool heard_in_span;
	atomic_bool forcing;
	/* The records in kprof's buffers are thrown away unread. */
	atomic_bool discarding;
	/*
	 * Before CUPTI 13.0.85, switching the kernel kind off can deadlock. So it stays on, and the
	 * records that start between these two times are left out.
	 */
	atomic_bool kernels_stay_on;
	atomic_uint_fast64_t unwanted_from_ns;
	atomic_uint_fast64_t unwanted_until_ns;
};

extern __attribute__((visibility("hidden"))) struct control control;

/*
 * Gives the conversion of CUPTI's timestamps. It stops the tracer if another profiler has changed
 * the clock unseen, and returns false if the tracer has stopped. It needs no lock.
 */
bool control_check_clock(struct timebase *timebase);
/* Stops the tracer because CUPTI has run out of device buffers. It needs no lock. */
void control_stop_for_untimed_records(uint64_t since_ns);

/* Takes the lock that covers all calls that steer CUPTI. The buffer callbacks never take it. */
void control_lock(void);
/* Takes the lock, or returns false if it could not be had in that time. */
bool control_try_lock(uint64_t wait_ns);
void control_unlock(void);
/* Returns whether the calling thread holds the lock. */
bool control_is_locked(void);

/* The functions below need the lock. Where CUPTI fails, they stop the tracer with the reason. */

/* Returns what CUPTI answers to a subscription, which is given up again at once. */
CUptiResult control_try_subscription(void);
/* Returns false, and stops the tracer, unless `result` is a success. */
bool control_succeeded(CUptiResult result, const char *function);
/* Gives CUPTI kprof's callbacks and settings. The first time, it also asks for the devices. */
void control_take(void);
/* Switches kprof's kinds off, takes its records, and puts back the settings that it found. */
void control_release(void);
/*
 * Switches the kinds on or off, as `streaming` and `profiled` ask. Without `hooked`, it first looks
 * for signs that another profiler has taken over, since the kinds are shared by all.
 */
void control_align_kinds(bool hooked);
/* Takes the records of work that has finished, and counts what CUPTI has dropped. */
void control_flush(void);
/* Flushes as control_flush does, and also takes the buffers that hold unfinished work. */
void control_flush_by_force(void);
/* Gets back the buffers that kprof supplied after its release, whose records nobody wants. */
void control_discard_buffers(void);
