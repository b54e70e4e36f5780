/* Writes records as a trace in the format of PyTorch's profiler. */
#pragma once

#include "proto/model/records.h"
#include "tools/kprofctl/export/destination.h"
#include "tools/kprofctl/export/tracks.h"

/* The caller zeroes it and sets `destination`. The fields after `records` are private. */
struct timeline {
	struct destination *destination;
	/* Set this if the records will include launch calls, so that arrows are drawn. */
	bool has_launches;
	/* While it is set, the records of processes that have had none yet are passed over. */
	bool no_new_processes;
	uint64_t records[KIND_COUNT];

	uint64_t base_ns;
	struct tracks tracks;
	struct buffer text;
	/* The fields from here on describe the current reply. */
	struct buffer openings;
	struct timeline_name *names;
	size_t name_capacity;
	uint64_t *processes;
	size_t process_capacity;
};

/* Starts the document. No record may start before first_ns. */
void timeline_begin(struct timeline *timeline, uint64_t first_ns);

/*
 * Writes the records of one reply. GPU records must come sorted by start. Returns an exit status,
 * and prints any error.
 */
int timeline_add(struct timeline *timeline, const Kprof__Records *records);

/*
 * Ends the document with its processes, GPUs and coverage. Returns an exit status, and prints any
 * error.
 */
int timeline_end(struct timeline *timeline, const Kprof__Coverage *coverage);
void timeline_release(struct timeline *timeline);
