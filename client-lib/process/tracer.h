/*
 * The one interface through which the sender thread and the profiler object reach the built-in
 * tracers. A tracer is a folder under tracers/ that defines a struct tracer, and a row in
 * tracers/list.c. It passes its records on by itself, through capture/dispatch.h.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "client-lib/include/kprof_profiler.h"
#include "proto/ingest.pb-c.h"

#define TRACERS_MAX 8

/* What coverage shows for this process from `since_ns` on, which is a wall time. */
struct tracing_status {
	Kprof__TracingState state;
	uint64_t since_ns;
	/* It is NULL, or lives as long as the process. */
	const char *reason;
};

/* What the functions in a tracer's `span_calls` get as their context. */
struct tracer_span_context {
	/* Ranges up to this level are wanted. */
	uint32_t level;
};

/* Any function may be NULL. None is called with the lock held. */
struct tracer {
	/*
	 * The sender thread calls these five once process_attach_tracer has been called. A tracer
	 * that records on the program's threads and holds nothing back needs none of them.
	 */
	struct tracing_status (*status)(void);
	/*
	 * Passes on the records that have finished. It is called before each batch, and also by a
	 * thread of the program that is about to change the identity.
	 */
	void (*collect)(void);
	/*
	 * Passes on all records, finished or not. It lists the unfinished ones in done->unfinished,
	 * which the caller frees.
	 */
	void (*force)(Kprof__OrderDone *done);
	void (*pause)(bool paused);
	/* Stops for good as the process exits. Only `status` is called afterwards. */
	void (*stop)(bool daemon_listens);

	/* The profiler object makes these calls if its options have this bit. */
	enum kprof_tracers profiler_bit;
	struct kprof_tracer span_calls;
	/* Returns whether records can reach the tracer at all. A result names it only then. */
	bool (*is_hooked)(void);

	/* Only tracer.c uses the rest, which starts as zeros. */
	atomic_bool attached;
	const char *_Atomic degraded_reason;
	/* The reasons of all tracers are numbered from 1, as they come. */
	atomic_uint_fast64_t degraded_number;
};

/* The built-in tracers, followed by NULL. tracers/list.c defines it. */
extern struct tracer *const tracer_list[];

/*
 * Notes that the tracer goes on, but that its records will lack something. Coverage is partial from
 * then on, with the newest reason of any tracer. The text must live as long as the process. Any
 * thread may call it, and it leaves errno alone.
 */
void tracer_note_degraded(struct tracer *tracer, const char *reason);

/* The rest is for process/ itself. In a set, bit i stands for tracer_list[i]. */
typedef unsigned tracer_set;

void tracer_mark_attached(struct tracer *tracer);
tracer_set tracers_attached(void);
/*
 * Returns the status of the first tracer in the set that is not simply tracing. If there is none,
 * it returns the newest degraded reason, even of a tracer outside the set, or else STATE_TRACING.
 */
struct tracing_status tracers_status(tracer_set set);

/* Each of these four calls its function in every tracer of the set that has it. */
void tracers_collect(tracer_set set);
void tracers_force(tracer_set set, Kprof__OrderDone *done);
void tracers_pause(tracer_set set, bool paused);
void tracers_stop(tracer_set set, bool daemon_listens);

/* Detaches all the tracers, since their devices and threads are the parent's. */
void tracers_after_fork(void);
