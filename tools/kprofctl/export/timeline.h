/* Writes records as a trace in the dialect of PyTorch's profiler. Every function reports. */
#pragma once

#include "proto/model/records.h"
#include "tools/kprofctl/export/destination.h"
#include "tools/kprofctl/export/tracks.h"

/* Start as zeros with a destination. The fields after `records` are private. */
struct timeline {
	struct destination *destination;
	/* Whether launch calls will be among the records, so that arrows lead from them. */
	bool has_launches;
	/* While it is set, the records of processes that have had none yet are passed over. */
	bool no_new_processes;
	uint64_t records[KIND_COUNT];

	uint64_t base_ns;
	struct tracks tracks;
	struct buffer text;
	/* Of the reply at hand. */
	struct buffer openings;
	struct timeline_name *names;
	size_t name_capacity;
	uint64_t *processes;
	size_t process_capacity;
};

/* No record may start before first_ns. */
void timeline_begin(struct timeline *timeline, uint64_t first_ns);
/* GPU work has to come in order of start. */
int timeline_add(struct timeline *timeline, const Kprof__Records *records);
int timeline_end(struct timeline *timeline, const Kprof__Coverage *coverage);
void timeline_release(struct timeline *timeline);
