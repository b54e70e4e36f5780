/*
 * Narrows each column in a loop of its own. A start or a correlation id is held as its difference
 * from that of the record before. Few records have a size, so those are listed apart.
 */
#include "daemon/store/steps/packed_records.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/vector.h"

/* This bit of a packed shape says that a graph launched the record. */
#define IN_GRAPH 0x8000U

struct record_size {
	size_t row;
	uint64_t bytes;
};

/* Its arrays follow it in the same allocation. */
struct packed_records {
	size_t count;
	uint64_t first_start_ns;
	uint64_t first_correlation;
	int32_t *start_changes_ns;
	uint32_t *durations_ns;
	int16_t *correlation_changes;
	/* Each is 1 more than the stream, so an unknown one is 0. */
	uint16_t *streams;
	uint16_t *shapes;
	size_t size_count;
	struct record_size sizes[];
};

/* Returns whether all values fit. */
static VECTORIZED bool pack_times(const struct packed_records *packed,
				  const uint64_t *restrict starts_ns,
				  const uint64_t *restrict durations_ns)
{
	int32_t *restrict changes_ns = packed->start_changes_ns;
	uint32_t *restrict narrow_ns = packed->durations_ns;
	uint64_t all = durations_ns[0];
	changes_ns[0] = 0;
	narrow_ns[0] = (uint32_t)durations_ns[0];
	for (size_t i = 1, count = packed->count; i < count; i++) {
		uint64_t change_ns = starts_ns[i] - starts_ns[i - 1];
		all |= (change_ns - (uint64_t)INT32_MIN) | durations_ns[i];
		changes_ns[i] = (int32_t)change_ns;
		narrow_ns[i] = (uint32_t)durations_ns[i];
	}
	return all <= UINT32_MAX;
}

/* Returns whether all changes fit. */
static VECTORIZED bool pack_correlations(int16_t *restrict changes, const uint64_t *restrict ids,
					 size_t count)
{
	uint64_t all = 0;
	memset(changes, 0, (ids ? 1 : count) * sizeof(*changes));
	for (size_t i = 1; ids && i < count; i++) {
		all |= ids[i] - ids[i - 1] - (uint64_t)INT16_MIN;
		changes[i] = (int16_t)(ids[i] - ids[i - 1]);
	}
	return all <= UINT16_MAX;
}

/* Returns whether all streams fit. */
static VECTORIZED bool pack_streams(uint16_t *restrict to, const uint64_t *restrict streams,
				    size_t count)
{
	uint64_t all = 0;
	if (!streams)
		memset(to, 0, count * sizeof(*to));
	for (size_t i = 0; streams && i < count; i++) {
		all |= streams[i] + 1;
		to[i] = (uint16_t)(streams[i] + 1);
	}
	return all <= UINT16_MAX;
}

/* Returns whether all shapes fit. */
static VECTORIZED bool pack_shapes(uint16_t *restrict to, const uint64_t *restrict shapes,
				   const uint64_t *restrict graphs, size_t count)
{
	uint64_t all = 0;
	for (size_t i = 0; i < count; i++) {
		all |= shapes[i];
		to[i] = (uint16_t)shapes[i];
	}
	for (size_t i = 0; graphs && i < count; i++)
		to[i] |= graphs[i] != VALUE_UNKNOWN ? IN_GRAPH : 0;
	return all < IN_GRAPH;
}

static VECTORIZED size_t count_known(const uint64_t *values, size_t count)
{
	size_t known = 0;
	for (size_t i = 0; values && i < count; i++)
		known += values[i] != VALUE_UNKNOWN;
	return known;
}

size_t packed_records_count(const struct packed_records *packed)
{
	return packed->count;
}

size_t packed_records_bytes(const struct packed_records *packed)
{
	return sizeof(*packed) + packed->size_count * sizeof(*packed->sizes) +
	       packed->count * PACKED_RECORD_BYTES;
}

struct packed_records *packed_records_new(const struct records *records)
{
	uint64_t *const *columns = records->columns;
	const size_t count = records->count;
	const struct packed_records head = {
		.count = count,
		.first_start_ns = columns[COLUMN_START][0],
		.first_correlation = records_value(records, COLUMN_CORRELATION, 0),
		.size_count = count_known(columns[COLUMN_BYTES], count)};
	struct packed_records *packed = malloc(packed_records_bytes(&head));
	if (!packed)
		return NULL;
	*packed = head;
	packed->start_changes_ns = (int32_t *)&packed->sizes[head.size_count];
	packed->durations_ns = (uint32_t *)&packed->start_changes_ns[count];
	packed->correlation_changes = (int16_t *)&packed->durations_ns[count];
	packed->streams = (uint16_t *)&packed->correlation_changes[count];
	packed->shapes = &packed->streams[count];
	for (size_t row = 0, listed = 0; listed < head.size_count; row++)
		if (columns[COLUMN_BYTES][row] != VALUE_UNKNOWN)
			packed->sizes[listed++] =
				(struct record_size){row, columns[COLUMN_BYTES][row]};
	if (pack_times(packed, columns[COLUMN_START], columns[COLUMN_DURATION]) &&
	    pack_correlations(packed->correlation_changes, columns[COLUMN_CORRELATION], count) &&
	    pack_streams(packed->streams, columns[COLUMN_STREAM], count) &&
	    pack_shapes(packed->shapes, columns[COLUMN_SHAPE], columns[COLUMN_GRAPH], count))
		return packed;
	free(packed);
	return NULL;
}

/* Returns each bit that any duration has. */
static VECTORIZED uint32_t widen(const struct packed_records *packed,
				 uint64_t *restrict durations_ns, uint32_t *restrict streams)
{
	const uint32_t *restrict narrow_ns = packed->durations_ns;
	const uint16_t *restrict narrow_streams = packed->streams;
	const size_t count = packed->count;
	uint32_t all = 0;
	for (size_t i = 0; i < count; i++) {
		durations_ns[i] = narrow_ns[i];
		all |= narrow_ns[i];
	}
	for (size_t i = 0; i < count; i++)
		streams[i] = narrow_streams[i] ? narrow_streams[i] - 1U
					       : gpu_stream_number(VALUE_UNKNOWN);
	return all;
}

int packed_records_unpack(const struct packed_records *packed, const uint32_t *labels,
			  struct record_list *list)
{
	assert(list->count + packed->count <= list->capacity);
	const struct packed_records in = *packed;
	const struct gpu_records out = list->records;
	const size_t from = list->count;
	uint32_t duration_bits = widen(packed, &out.durations_ns[from], &out.streams[from]);
	uint64_t start_ns = in.first_start_ns;
	uint64_t correlation = in.first_correlation;
	for (size_t row = 0; row < in.count; row++) {
		out.starts_ns[from + row] = start_ns += (uint64_t)in.start_changes_ns[row];
		out.correlations[from + row] = correlation += (uint64_t)in.correlation_changes[row];
		unsigned shape = in.shapes[row];
		uint32_t label = labels[shape % IN_GRAPH] | shape / IN_GRAPH * TRAIT_GRAPH;
		out.labels[from + row] = label;
		if (__builtin_expect(label & TRAIT_TO_HOST, 0))
			out.bytes[from + row] = VALUE_UNKNOWN;
	}
	for (size_t i = 0; i < in.size_count; i++)
		out.bytes[from + packed->sizes[i].row] = packed->sizes[i].bytes;
	return record_list_add_written(list, in.count, duration_bits);
}
