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
	enum idle_activity activity;
};

/* Returns what the finder needs to know of a kernel, copy or memset with this demangled name. */
struct timeline_name timeline_name_of(Kprof__Kind kind, const char *text, uint64_t hash,
				      const char *class_patterns);

/* A kernel, copy or memset. */
struct timeline_record {
	uint64_t start_ns;
	uint64_t end_ns;
	/* Each of these two is VALUE_UNKNOWN if the record has none. */
	uint64_t correlation;
	uint64_t bytes;
	/* Its launch call returned at this time, which is 0 if not known. */
	uint64_t launched_ns;
	uint32_t stream;
	/* This is an index into the timeline's names. */
	uint32_t name : 31;
	uint32_t in_graph : 1;
};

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

/* It owns its arrays. All zeros is an empty one. */
struct timeline {
	/* It has every record that starts in this span, and those that were running as it began. */
	struct time_span span;
	/* The span was cut short, since it would have had too many records. */
	bool full;
	/* No later record is known, and the steps are wanted now. */
	bool last;
	/* The process has ended, so no later record will come. */
	bool ended;

	struct timeline_name *names;
	size_t name_count;
	size_t name_capacity;
	/* After timeline_sort, these are in the order of their starts. */
	struct timeline_record *records;
	size_t count;
	size_t capacity;
	bool has_launches;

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

/*
 * Sorts the records by start. Ties are broken by content, so the order of arrival does not matter.
 * Returns 0 or -ENOMEM.
 */
int timeline_sort(struct timeline *timeline);
/* Sorts the marks and the lists of spans. */
void timeline_sort_notes(struct timeline *timeline);
/* Returns the index of the first record that starts at time_ns or later, or the count. */
size_t timeline_find(const struct timeline *timeline, uint64_t time_ns);
void timeline_release(struct timeline *timeline);

/* Appends a span, which must not end before it begins. Returns 0 or -ENOMEM. */
int time_spans_add(struct time_spans *spans, uint64_t from_ns, uint64_t until_ns);
/* Returns how much of `span` lies in the spans, which timeline_sort_notes must have sorted. */
uint64_t time_spans_overlap_ns(const struct time_spans *spans, struct time_span span);
