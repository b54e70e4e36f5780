/* Turns the records in a CUPTI buffer into kprof's. Any thread may call these functions. */
#pragma once

#include <stdbool.h>

#include "client-lib/tracers/cupti/timebase.h"
#include "proto/ingest.pb-c.h"

struct launch_call {
	CUpti_CallbackId id;
	const char *name;
};

/* Lists the driver's calls that launch kernels. The last entry has no name. */
extern const struct launch_call activity_launch_calls[];

/* Says how to read one buffer, and takes what was found in it. */
struct activity_buffer {
	struct timebase timebase;
	/* The open span of the profiler object gets the records too. */
	bool profiled;
	/* Records that start between these two wall times are left out. */
	uint64_t unwanted_from_ns;
	uint64_t unwanted_until_ns;

	/*
	 * These say whether any GPU record had a timestamp, and how many records with none
	 * followed the last that had.
	 */
	bool has_timed;
	uint64_t untimed_at_end;
};

/*
 * Records what the buffer holds. Returns -EPROTO if a record that CUPTI cannot step over hid the
 * rest.
 */
int activity_read(const struct library *library, uint8_t *buffer, size_t valid_bytes,
		  struct activity_buffer *read);
/* Makes activity_read add each record with no end time to done->unfinished. NULL ends that. */
void activity_list_unfinished(Kprof__OrderDone *done);
