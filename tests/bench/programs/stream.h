/* A real trace's kernels, looped without end. Every duration and gap is off by up to 3%. */
#pragma once

#include "proto/model/shape.h"
#include "tests/bench/programs/bench.h"

#define STREAM_LANES 64
/* 2026-01-01 00:00:00 UTC */
#define STREAM_EPOCH_NS (1767225600 * SECOND_NS)

/* As kprofbench/traces.py writes it. */
struct step {
	/* Since the previous end on its lane, or since the trace began. It may be negative. */
	int64_t gap_ns;
	int64_t duration_ns;
	uint32_t name;
	/* Numbers the distinct pairs of name and shape. */
	uint32_t shape_number;
	uint32_t lane;
	uint32_t stream;
	uint32_t correlation;
	struct shape shape;
};

struct trace {
	uint64_t step_count;
	uint64_t name_count;
	uint64_t length_ns;
	uint64_t correlations;
	struct step *steps;
	char **names;
};

struct launch {
	const struct step *step;
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t correlation;
};

struct stream {
	const struct trace *trace;
	uint64_t random;
	/* Stretches all times. */
	double scale;
	size_t next;
	uint64_t correlation;
	uint64_t end_ns;
	uint64_t lane_ends_ns[STREAM_LANES];
	/* Of all launches so far. */
	uint64_t count;
	uint64_t total_ns;
};

/* It lasts as long as the process. */
const struct trace *trace_load(const char *path);
/* Equal seeds give equal streams. */
struct stream stream_begin(const struct trace *trace, uint64_t seed, uint64_t start_ns);
/* Before the first launch: stretches or squeezes time, so that this many start in a second. */
void stream_set_rate(struct stream *stream, uint64_t per_second);
struct launch stream_next(struct stream *stream);
