/* One rank of a job of eight, which sends a stream's launches through the library's sender. */
#pragma once

#include "client-lib/sender/sender.h"
#include "tests/bench/programs/stream.h"

#define SOURCE_GPUS 8

struct source {
	struct sender *sender;
	struct name *names;
	struct stream stream;
	/* Its next records ran on the GPU with this ordinal. */
	uint64_t device;
};

/* The number gives its job, its rank, its GPU and its stream's seed. */
struct source source_begin(const char *dir, const struct trace *trace, uint64_t number);
void source_add(struct source *source, struct launch launch);
/* Waits until all that it has sealed is stored, and frees it. Its stream stays readable. */
void source_end(struct source *source);
