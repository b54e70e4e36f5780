/*
 * What the C API and the tracers ask of the process as a whole: to start sending, to change its
 * identity, to count losses and to flush. Any thread may call these functions, without the lock.
 */
#pragma once

#include "client-lib/process/settings.h"
#include "client-lib/process/tracer.h"

/* Starts the sender thread unless it runs. After a failure, a later call tries again. */
int process_start(void);
/* Sets the options of kprof_configure. Returns -EBUSY if recording has begun. */
int process_configure(const struct options *options);

/*
 * Counts lost records that began from first_ns to last_ns. A last_ns of 0 stands for now, and a
 * first_ns of 0 for last_ns. It leaves errno alone.
 */
void process_count_loss(Kprof__LossCause cause, uint64_t count, uint64_t first_ns,
			uint64_t last_ns);

/* A change of the job, the rank or a label starts a new source. Over a limit, it is -E2BIG. */
int process_set_job(const char *job);
int process_set_rank(uint32_t rank);
int process_set_label(const char *key, const char *value);

/* Tells the daemon that the profiler object has opened a span, and returns the span's number. */
uint32_t process_open_span(uint64_t from_ns);
/* Ends the open span. Only one is open at a time. */
void process_close_span(uint64_t to_ns);

/* Notes that a step has ended. Returns -ENOBUFS, and counts a loss, if there is no room. */
int process_mark_step(uint64_t time_ns);

/* Waits until the daemon has stored all that was recorded, and fails as kprof_flush does. */
int process_flush(uint32_t timeout_ms);

/*
 * Has the sender thread call this tracer from now on. Call it once the tracer's own libraries are
 * up: it is then stopped at exit before they shut down. In a forked child it is detached again.
 */
void process_attach_tracer(struct tracer *tracer);

/* The rest is for exit.c and fork.c, which hold the lock. */

/* Does what process_start does, but tries however recently that failed. */
int process_start_locked(void);
/* Makes sure that no sender thread is started, since the caller does its job. */
void process_forgo_sender_thread(void);
/* Returns whether this process has anything to send, even if its thread could not be started. */
bool process_is_in_use(void);
/* Forgets the parent's sender thread. */
void process_after_fork(void);
