/* A record on its way from a tracer into a chunk. A value that is not known is VALUE_UNKNOWN. */
#pragma once

#include <errno.h>

#include "client-lib/include/kprof.h"
#include "proto/model/records.h"
#include "proto/model/shape.h"

_Static_assert(KPROF_METRICS_MAX <= LIMIT_BATCH_METRICS, "any record fits a batch");

struct record_values {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t correlation;
	union {
		/* Kernels, copies and memsets have these. */
		struct {
			uint64_t stream;
			uint64_t graph;
			uint64_t graph_node;
			uint64_t bytes;
			struct shape shape;
			uint32_t device;
		};
		/* Ranges and launch calls have these. */
		struct {
			uint64_t thread;
			uint64_t depth;
			uint64_t self_ns;
		};
	};
};

/*
 * The name and the list of metrics are borrowed for the length of a call. The category and the
 * metrics' names must live as long as the process.
 */
struct record {
	Kprof__Kind kind;
	/* It is 0 if the name has not been measured. Measuring only once saves 2% of a range. */
	uint32_t name_length;
	const char *name;
	const char *category; /* Only a range has one. */
	const struct kprof_metric *metrics;
	size_t metric_count;
	struct record_values values;
};

static inline bool kind_is_on_host(Kprof__Kind kind)
{
	_Static_assert((KINDS_GPU | KINDS_HOST) == KINDS_TRACED,
		       "record_values has these two layouts");
	return kind_is_in(kind, KINDS_HOST);
}

/*
 * Sets every field except `values`. An initialiser would clear the whole struct first, which adds
 * a tenth to the time of a range or a CUPTI record.
 */
static inline void record_begin(struct record *record, Kprof__Kind kind, const char *name)
{
	record->kind = kind;
	record->name_length = 0;
	record->name = name;
	record->category = NULL;
	record->metrics = NULL;
	record->metric_count = 0;
}

/* Begins the record of a range. The caller sets its times and its thread. */
static inline void record_begin_range(struct record *record, const char *name, const char *category)
{
	record_begin(record, KPROF__KIND__KIND_RANGE, name);
	record->category = category;
	struct record_values *values = &record->values;
	values->start_ns = values->end_ns = values->thread = values->self_ns = 0;
	values->correlation = values->depth = VALUE_UNKNOWN;
}

static inline struct record record_of_launch(const char *name, uint64_t start_ns, uint64_t end_ns,
					     uint64_t thread, uint64_t correlation)
{
	return (struct record){
		.kind = KPROF__KIND__KIND_LAUNCH,
		.name = name,
		.values = {start_ns, end_ns, correlation, .thread = thread, .depth = VALUE_UNKNOWN,
			   .self_ns = VALUE_UNKNOWN},
	};
}

/* Returns 0, -ERANGE for impossible times, or -E2BIG for a device over the limit. */
static inline int record_check(const struct record *record)
{
	const struct record_values *values = &record->values;
	if (!values->start_ns || values->end_ns < values->start_ns ||
	    values->end_ns > LIMIT_TIME_NS)
		return -ERANGE;
	return !kind_is_on_host(record->kind) && values->device >= LIMIT_DEVICES ? -E2BIG : 0;
}

/* Returns the cause under which a record is counted that failed with `rc`. */
static inline Kprof__LossCause record_loss_cause(int rc)
{
	if (rc == -ERANGE || rc == -ENOENT)
		return KPROF__LOSS_CAUSE__LOSS_INVALID;
	return rc == -E2BIG ? KPROF__LOSS_CAUSE__LOSS_LIMIT : KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL;
}
