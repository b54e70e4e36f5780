/* What the sender thread asks of a tracer. Only `collect` has other callers. */
#pragma once

#include <stdbool.h>

#include "proto/ingest.pb-c.h"

struct tracing_status {
	Kprof__TracingState state;
	uint64_t since_ns;
	/* Lives as long as the process, or is NULL. */
	const char *reason;
};

/* Only `status` is needed. */
struct tracer {
	struct tracing_status (*status)(void);
	/* Records the work that has finished. Before each batch, and before the identity changes.
	 */
	void (*collect)(void);
	/* Also takes what has not, and adds it to done->unfinished, which the caller frees. */
	void (*force)(Kprof__OrderDone *done);
	void (*pause)(bool paused);
	/* The process is ending. Only `status` is called afterwards. */
	void (*stop)(bool daemon_listens);
};
