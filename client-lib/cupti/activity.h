/* Turns the records in a CUPTI buffer into ours. Any thread. */
#pragma once

#include <stdbool.h>

#include "client-lib/cupti/library.h"
#include "proto/ingest.pb-c.h"

struct launch_call {
	CUpti_CallbackId id;
	const char *name;
};

/* The driver's calls that launch kernels. The last has no name. */
extern const struct launch_call activity_launch_calls[];

/*
 * With `profiled`, the open span gets them too. -EPROTO: a record that CUPTI cannot step over hid
 * the rest of the buffer.
 */
int activity_read(const struct library *library, uint8_t *buffer, size_t valid_bytes,
		  bool profiled);
/* Until it is called with NULL, work that has no end time is also added to done->unfinished. */
void activity_list_unfinished(Kprof__OrderDone *done);
