/* The kernels of a timeline's busiest stream, and the pieces that they are cut into. */
#pragma once

#include "daemon/steps/timeline.h"

/* It borrows the timeline. A "kernel" below is an index into its two arrays. */
struct main_stream {
	const struct timeline *timeline;
	size_t count;
	/* These give each kernel's name and record, as indexes into the timeline. */
	uint32_t *names;
	uint32_t *records;
	/* These are the records that copy from or to the host, on any stream. */
	uint32_t *copies;
	size_t copy_count;
};

/*
 * Picks the stream with the most kernels in a sorted timeline. Returns 0 or -ENOMEM. The caller
 * releases *stream, also after a failure.
 */
int main_stream_init(struct main_stream *stream, const struct timeline *timeline);
void main_stream_release(struct main_stream *stream);

static inline __attribute__((always_inline)) struct gpu_record
main_stream_record(const struct main_stream *stream, size_t kernel)
{
	return timeline_record(stream->timeline, stream->records[kernel]);
}

struct host_copies {
	/* This has TRAIT_FROM_HOST and TRAIT_TO_HOST if there are such copies. */
	unsigned traits;
	uint64_t bytes_to_host;
};

/* Sums up the copies that start in the span. */
struct host_copies main_stream_copies(const struct main_stream *stream, struct time_span span);

/* A piece is a run of kernels that may become a step. */
struct piece {
	/* It has the kernels from `from` up to, but not including, `to`. */
	size_t from;
	size_t to;
	struct time_span span;
	/* Something other than a step fills the rest of the span, so that must be cut back. */
	bool interrupted;
};

/* All zeros is an empty list. */
struct pieces {
	struct piece *items;
	size_t count;
	size_t capacity;
	/* The pause between two steps is at the start of each span, and not at its end. */
	bool pause_first;
};

/* Returns 0 or -ENOMEM. */
int pieces_add(struct pieces *pieces, struct piece piece);
/* Returns the piece whose span runs from the start of kernel `from` to that of kernel `to`. */
struct piece piece_between(const struct main_stream *stream, size_t from, size_t to);
