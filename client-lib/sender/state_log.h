/*
 * The changes of state that no batch has told of yet. When it is full, two neighbouring gaps become
 * one, so a time may look worse than it was, but never better. The present state is always kept.
 */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/wire/limits.h"

#define STATE_LOG_MAX 256

/* A zeroed struct is an empty log, whose state is tracing. */
struct state_log {
	size_t count;
	Kprof__StateChange *changes[STATE_LOG_MAX];
	/* These describe the last change, and stay after state_log_clear. */
	Kprof__TracingState state;
	uint64_t since_ns;
	char reason[LIMIT_TEXT_BYTES + 1];
};

/*
 * Adds a change of state. The reason may be NULL, and is cut to its limit. After -ENOMEM nothing
 * has changed.
 */
int state_log_add(struct state_log *log, Kprof__TracingState state, uint64_t time_ns,
		  const char *reason);
void state_log_clear(struct state_log *log);
