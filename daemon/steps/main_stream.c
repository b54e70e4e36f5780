/* Picks a timeline's busiest stream, and lists its kernels. */
#include "daemon/steps/main_stream.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"

/* Streams after the first so many of a timeline cannot be picked. */
#define MAX_STREAMS 256
/* It is a prime, so that a sample does not fall in with a short loop. */
#define SAMPLE_STRIDE 251

struct stream_count {
	uint32_t stream;
	uint32_t kernels;
};

/*
 * Returns the stream with the most kernels among every stride-th record from `first` on, and of
 * equals the one that came first. Sets *all_kernels to the number in all streams.
 */
static struct stream_count busiest_stream(const struct timeline *timeline, size_t first,
					  size_t stride, size_t *all_kernels)
{
	/* The extra entry counts the streams that found no room. */
	struct stream_count seen[MAX_STREAMS + 1] = {0};
	/* A stream was last found at this place in `seen`, by its lowest byte. */
	uint16_t places[UINT8_MAX + 1] = {0};
	size_t count = 0;
	for (size_t i = first; i < timeline->count; i += stride) {
		uint32_t stream = timeline_record(timeline, i).stream;
		if (!(timeline_record(timeline, i).traits & TRAIT_KERNEL))
			continue;
		size_t at = places[(uint8_t)stream];
		if (count == 0 || seen[at].stream != stream) {
			for (at = 0; at < count && seen[at].stream != stream;)
				at++;
			seen[at].stream = stream;
			count += at == count && count < MAX_STREAMS;
			places[(uint8_t)stream] = (uint16_t)at;
		}
		seen[at].kernels++;
	}
	size_t best = 0;
	*all_kernels = seen[MAX_STREAMS].kernels;
	for (size_t at = 0; at < count; at++) {
		*all_kernels += seen[at].kernels;
		if (seen[at].kernels > seen[best].kernels)
			best = at;
	}
	return seen[best];
}

/* Lists the kernels of one stream, and all copies. Returns the number of other kernels. */
static size_t list_records(struct main_stream *stream, size_t first, uint32_t chosen)
{
	const struct gpu_records records = stream->timeline->records;
	uint32_t *names = stream->names;
	uint32_t *places = stream->records;
	size_t count = 0;
	size_t others = 0;
	stream->copy_count = 0;
	for (size_t i = first, end = stream->timeline->count; i < end; i++) {
		struct gpu_record record = gpu_record_at(&records, i);
		unsigned traits = record.traits;
		if (__builtin_expect(traits & TRAIT_KERNEL && record.stream == chosen, 1)) {
			names[count] = record.name;
			places[count++] = (uint32_t)i;
		} else if (traits & TRAIT_KERNEL) {
			others++;
		} else if (traits & (TRAIT_FROM_HOST | TRAIT_TO_HOST)) {
			stream->copies[stream->copy_count++] = (uint32_t)i;
		}
	}
	stream->count = count;
	return others;
}

int main_stream_init(struct main_stream *stream, const struct timeline *timeline)
{
	size_t bytes = (timeline->count + 1) * sizeof(uint32_t);
	*stream = (struct main_stream){.timeline = timeline,
				       .names = malloc(bytes),
				       .records = malloc(bytes),
				       .copies = malloc(bytes)};
	if (!stream->names || !stream->records || !stream->copies)
		return -ENOMEM;
	/* One stream nearly always has most kernels, and then a sample is enough to find it. */
	size_t first = timeline_find(timeline, timeline->span.from_ns);
	size_t kernels;
	struct stream_count likely = busiest_stream(timeline, first, SAMPLE_STRIDE, &kernels);
	if (likely.kernels > kernels / 2) {
		size_t others = list_records(stream, first, likely.stream);
		if (others < stream->count)
			return 0;
	}
	list_records(stream, first, busiest_stream(timeline, first, 1, &kernels).stream);
	return 0;
}

void main_stream_release(struct main_stream *stream)
{
	free(stream->names);
	free(stream->records);
	free(stream->copies);
}

struct host_copies main_stream_copies(const struct main_stream *stream, struct time_span span)
{
	const struct timeline *timeline = stream->timeline;
	size_t low = 0;
	for (size_t high = stream->copy_count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (timeline_record(timeline, stream->copies[middle]).start_ns < span.from_ns)
			low = middle + 1;
		else
			high = middle;
	}
	struct host_copies copies = {0};
	for (; low < stream->copy_count; low++) {
		struct gpu_record record = timeline_record(timeline, stream->copies[low]);
		if (record.start_ns >= span.until_ns)
			break;
		unsigned traits = record.traits & (TRAIT_FROM_HOST | TRAIT_TO_HOST);
		copies.traits |= traits;
		/* The cap keeps any sum of sizes, and small multiples of it, from overflowing. */
		if (traits & TRAIT_TO_HOST && record.bytes < UINT64_C(1) << 40)
			copies.bytes_to_host += record.bytes;
	}
	return copies;
}

int pieces_add(struct pieces *pieces, struct piece piece)
{
	if (ARRAY_RESERVE(pieces->items, pieces->capacity, pieces->count + 1) < 0)
		return -ENOMEM;
	pieces->items[pieces->count++] = piece;
	return 0;
}

struct piece piece_between(const struct main_stream *stream, size_t from, size_t to)
{
	return (struct piece){.from = from,
			      .to = to,
			      .span = {main_stream_record(stream, from).start_ns,
				       main_stream_record(stream, to).start_ns}};
}
