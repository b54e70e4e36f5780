/* Picks a timeline's busiest stream, and lists its kernels. */
#include "daemon/steps/main_stream.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"

/* Streams after the first so many of a timeline cannot be picked. */
#define MAX_STREAMS 256
/* It is a prime, so that a sample does not fall in with a short loop. */
#define SAMPLE_STRIDE 251

static uint32_t busiest_stream(const struct timeline *timeline, size_t first, size_t stride)
{
	/* The extra entry counts the streams that found no room. */
	struct {
		uint32_t stream;
		size_t kernels;
	} seen[MAX_STREAMS + 1] = {0};
	size_t count = 0;
	size_t at = 0;
	for (size_t i = first; i < timeline->count; i += stride) {
		const struct timeline_record *record = &timeline->records[i];
		if (!(record->traits & TRAIT_KERNEL))
			continue;
		if (count == 0 || seen[at].stream != record->stream) {
			for (at = 0; at < count && seen[at].stream != record->stream;)
				at++;
			seen[at].stream = record->stream;
			count += at == count && count < MAX_STREAMS;
		}
		seen[at].kernels++;
	}
	size_t best = 0;
	for (at = 1; at < count; at++)
		if (seen[at].kernels > seen[best].kernels)
			best = at;
	return seen[best].stream;
}

/* Lists the kernels of one stream, and all copies. Returns the number of other kernels. */
static size_t list_records(struct main_stream *stream, size_t first, uint32_t chosen)
{
	const struct timeline_record *records = stream->timeline->records;
	uint32_t *names = stream->names;
	uint32_t *places = stream->records;
	size_t count = 0;
	size_t others = 0;
	stream->copy_count = 0;
	for (size_t i = first, end = stream->timeline->count; i < end; i++) {
		unsigned traits = records[i].traits;
		if (traits & TRAIT_KERNEL) {
			/* Streams may take turns at random, so this does not branch. */
			bool is_chosen = records[i].stream == chosen;
			names[count] = records[i].name;
			places[count] = (uint32_t)i;
			count += is_chosen;
			others += !is_chosen;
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
	uint32_t likely = busiest_stream(timeline, first, SAMPLE_STRIDE);
	size_t others = list_records(stream, first, likely);
	if (others < stream->count)
		return 0;
	uint32_t busiest = busiest_stream(timeline, first, 1);
	if (busiest != likely)
		list_records(stream, first, busiest);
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
		if (timeline->records[stream->copies[middle]].start_ns < span.from_ns)
			low = middle + 1;
		else
			high = middle;
	}
	struct host_copies copies = {0};
	for (; low < stream->copy_count; low++) {
		const struct timeline_record *record = &timeline->records[stream->copies[low]];
		if (record->start_ns >= span.until_ns)
			break;
		unsigned traits = record->traits & (TRAIT_FROM_HOST | TRAIT_TO_HOST);
		copies.traits |= traits;
		/* The cap keeps any sum of sizes, and small multiples of it, from overflowing. */
		if (traits & TRAIT_TO_HOST && record->bytes < UINT64_C(1) << 40)
			copies.bytes_to_host += record->bytes;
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
			      .span = {main_stream_record(stream, from)->start_ns,
				       main_stream_record(stream, to)->start_ns}};
}
