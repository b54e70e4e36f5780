/* Turns the records in a CUPTI buffer into ours. Any thread. */
#pragma once

#include <stdbool.h>

#include "client-lib/tracers/cupti/timebase.h"
#include "proto/ingest.pb-c.h"

struct launch_call {
	CUpti_CallbackId id;
	const char *name;
};

/* The driver's calls that launch kernels. The last has no name. */
extern const struct launch_call activity_launch_calls[];

/* How to read one buffer, and what was found in it. */
struct activity_buffer {
	struct timebase timebase;
	/* The open span of the profiler object gets the records too. */
	bool profiled;
	/* Records that start between these two wall times are left out. */
	uint64_t unwanted_from_ns;
	uint64_t unwanted_until_ns;

	/* Whether any GPU work had a timestamp, and how many records with none followed the last.
	 */
	bool has_timed;
	uint64_t untimed_at_end;
};

/* Returns -EPROTO if a record that CUPTI cannot step over hid the rest of the buffer. */
int activity_read(const struct library *library, uint8_t *buffer, size_t valid_bytes,
		  struct activity_buffer *read);
/* Until it is called with NULL, work that has no end time is also added to done->unfinished. */
void activity_list_unfinished(Kprof__OrderDone *done);
