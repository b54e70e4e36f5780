/* What steps are found in: all that one process ran on one GPU in some span of time. */
#pragma once

#include <stddef.h>

#include "daemon/steps/idle_causes.h"

/* A span holds the instants from from_ns up to, but not including, until_ns. */
struct time_span {
	uint64_t from_ns;
	uint64_t until_ns;
};

/* All zeros is an empty list. */
struct time_spans {
	struct time_span *items;
	size_t count;
	size_t capacity;
};

/* What a name says of its records, or what some records have among them. The bits are stored. */
enum trait {
	TRAIT_KERNEL = 1,
	TRAIT_COMMUNICATION = 2,
	/* A kernel of the model's own arithmetic: a GEMM, a convolution or attention. */
	TRAIT_MODEL = 4,
	TRAIT_BACKWARD = 8,
	TRAIT_OPTIMIZER = 16,
	TRAIT_FROM_HOST = 32,
	TRAIT_TO_HOST = 64,
	TRAIT_GRAPH = 128,
};

struct timeline_name {
	/* This is the hash of the text, so it does not depend on the order of arrival. */
	uint64_t hash;
	unsigned traits;
};

/* Returns what the finder needs to know of a kernel, copy or memset with this demangled name. */
struct timeline_name timeline_name_of(Kprof__Kind kind, const char *text, uint64_t hash,
				      const char *class_patterns);

/* A record's label has its traits in the low bits, and the index of its name above them. */
#define LABEL_TRAIT_BITS 8
#define TIMELINE_MAX_NAMES (1U << (32 - LABEL_TRAIT_BITS))

/*
 * Kernels, copies and memsets. They do not fit a core's own cache, and most passes over them need
 * only a field or two, so each field is an array.
 */
struct gpu_records {
	uint64_t *starts_ns;
	uint64_t *durations_ns;
	uint64_t *correlations;
	/* The stream of a copy to the host does not matter, so that has its size here instead. */
	uint32_t *streams;
	uint32_t *labels;
};

#define GPU_RECORD_BYTES (3 * sizeof(uint64_t) + 2 * sizeof(uint32_t))
/* A copy of this size or more is held to the KiB. One of 2 TiB or more counts as unknown. */
#define LARGE_SIZE_BYTES (UINT32_C(1) << 31)

/* Returns what stands for the size of a copy to the host in these records. */
static inline uint32_t gpu_size_number(uint64_t bytes)
{
	if (bytes < LARGE_SIZE_BYTES)
		return (uint32_t)bytes;
	return bytes >> 10 < LARGE_SIZE_BYTES ? LARGE_SIZE_BYTES | (uint32_t)(bytes >> 10)
					      : UINT32_MAX;
}

static inline uint64_t gpu_size_bytes(uint32_t number)
{
	if (number < LARGE_SIZE_BYTES)
		return number;
	return number == UINT32_MAX ? VALUE_UNKNOWN : (uint64_t)(number - LARGE_SIZE_BYTES) << 10;
}

/* Returns what stands for a value of the stream's column in these records. */
static inline uint32_t gpu_stream_number(uint64_t stream)
{
	return (uint32_t)(stream + (stream >> 32));
}

struct gpu_record {
	uint64_t start_ns;
	uint64_t end_ns;
	/* It is VALUE_UNKNOWN if the record has none. */
	uint64_t correlation;
	/* It is VALUE_UNKNOWN unless this is a copy to the host whose size is known. */
	uint64_t bytes;
	uint32_t stream;
	/* This is an index into the timeline's names. */
	uint32_t name;
	/* These are the traits of that name, and TRAIT_GRAPH if a graph launched the record. */
	unsigned traits;
};

/* Returns one record. Only the fields that the caller uses are read. */
static inline __attribute__((always_inline)) struct gpu_record
gpu_record_at(const struct gpu_records *records, size_t i)
{
	uint32_t label = records->labels[i];
	return (struct gpu_record){
		.start_ns = records->starts_ns[i],
		.end_ns = records->starts_ns[i] + records->durations_ns[i],
		.correlation = records->correlations[i],
		.bytes =
			label & TRAIT_TO_HOST ? gpu_size_bytes(records->streams[i]) : VALUE_UNKNOWN,
		.stream = records->streams[i],
		.name = label >> LABEL_TRAIT_BITS,
		.traits = label % (1U << LABEL_TRAIT_BITS),
	};
}

/* The kinds of marks. Where a program has several, the first of them counts. */
enum mark_kind {
	/* A call of kprof_step(), which ends a step. */
	MARK_CALL,
	/* The start of a range ProfilerStep#N, which begins a step. */
	MARK_PROFILER,
	/* The end of a range Optimizer.step, which ends a step. */
	MARK_OPTIMIZER,
	MARK_KIND_COUNT
};

/* Returns the kind of mark that a range of this name is, or -1 if it is none. */
int mark_kind_of_range(const char *name);

struct mark {
	/* This is a time on the host. */
	uint64_t time_ns;
	enum mark_kind kind;
	/* This tells a program's optimizers apart, and is 0 for the other kinds. */
	uint64_t optimizer;
};

/* It borrows its names and records, and owns its other arrays. All zeros is an empty one. */
struct timeline {
	/* It has every record that starts in this span, and those that were running as it began. */
	struct time_span span;
	/* The span was cut short, since it would have had too many records. */
	bool full;
	/* No later record is known, and the steps are wanted now. */
	bool last;
	/* The process has ended, so no later record will come. */
	bool ended;

	/* Some of the names may have no record. */
	const struct timeline_name *names;
	size_t name_count;
	/* These are in the order of record_list_sort. */
	struct gpu_records records;
	size_t count;
	/*
	 * This has the time at which each record's launch call returned, or 0 if that is not known.
	 * It is NULL if none is known.
	 */
	uint64_t *launched_ns;

	/* After timeline_sort_notes, these and the lists of spans are sorted by time. */
	struct mark *marks;
	size_t mark_count;
	size_t mark_capacity;
	/* Nothing was traced in these spans, or their records are gone. */
	struct time_spans gaps;
	/* Some records are missing somewhere in each of these spans. */
	struct time_spans lossy;
	/* In these spans the host waited for its data loader, and for the GPU. */
	struct time_spans in_loader;
	struct time_spans in_sync;
};

/* Sorts the marks and the lists of spans. */
void timeline_sort_notes(struct timeline *timeline);
/* Returns the index of the first of some sorted times that is time_ns or later, or the count. */
size_t times_find(const uint64_t *times_ns, size_t count, uint64_t time_ns);

/* Returns the index of the first record that starts at time_ns or later, or the count. */
static inline size_t timeline_find(const struct timeline *timeline, uint64_t time_ns)
{
	return times_find(timeline->records.starts_ns, timeline->count, time_ns);
}

static inline __attribute__((always_inline)) struct gpu_record
timeline_record(const struct timeline *timeline, size_t i)
{
	return gpu_record_at(&timeline->records, i);
}

void timeline_release(struct timeline *timeline);

/* Appends a span, which must not end before it begins. Returns 0 or -ENOMEM. */
int time_spans_add(struct time_spans *spans, uint64_t from_ns, uint64_t until_ns);
/* Returns how much of `span` lies in the spans, which timeline_sort_notes must have sorted. */
uint64_t time_spans_overlap_ns(const struct time_spans *spans, struct time_span span);
