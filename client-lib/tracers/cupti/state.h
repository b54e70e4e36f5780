/*
 * Whether the CUPTI tracer is recording, and if not, why and since when. Any thread may call these,
 * also inside CUPTI's callbacks. Times are wall time.
 *
 *   waiting  -- the driver shows that MPS does no harm -->  tracing
 *   tracing  -- another profiler calls CUPTI -->  yielded  -- it is done -->  tracing
 *   any      -- a failure, or a takeover that no hook saw -->  stopped, for good
 */
#pragma once

#include <stdbool.h>

#include "client-lib/process/tracer.h"

/* Reasons that the profiler object gives too. */
extern const char state_hidden_reason[];
extern const char state_silent_reason[];

/* Stops tracing for good. The first reason stays, and its text must last as long as the process. */
void state_stop(const char *reason);
/* Stops it in the same way, where the time from which records are missing is known. */
void state_stop_since(const char *reason, uint64_t since_ns);
bool state_is_stopped(void);

/* Holds tracing back from the start. The reason must last as long as the process. */
void state_wait(const char *reason);
/* Ends the wait, and its gap in coverage. Call it once the kinds are as they are wanted. */
void state_end_wait(void);

/* Notes that another profiler has had CUPTI since that time. */
void state_yield(uint64_t since_ns);
/* Notes that kprof is tracing again from now on. */
void state_come_back(void);
bool state_is_yielded(void);
/* Returns whether state_status has given the present yield, so that coverage will show it. */
bool state_yield_is_reported(void);
/* Returns why nothing is recorded, or NULL while tracing. */
const char *state_obstacle(void);

/*
 * Notes that all records until then are in hand, or in buffers that CUPTI still has. Returns the
 * time until which that was last known.
 */
uint64_t state_note_complete_until(uint64_t time_ns);
/* Notes that CUPTI has asked for a buffer or given one back. */
void state_note_activity(void);
/* Returns whether CUPTI has done neither for some seconds. */
bool state_is_silent(void);
/* Notes that a record of an unknown kind hid others, in a buffer that CUPTI got at that time. */
void state_note_hidden(uint64_t since_ns);
/* Notes that a stopped tracer threw away a buffer that CUPTI got at that time. */
void state_note_unread(uint64_t acquired_ns);

/* Returns the state for the sender thread, which passes each change on to the daemon. */
struct tracing_status state_status(void);
