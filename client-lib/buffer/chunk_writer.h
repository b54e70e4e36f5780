/*
 * Writes one thread's records into its chunk. Two small hash tables find the template and the name
 * that an earlier record has put there. A miss only makes another copy, so the tables may forget.
 *
 * Each shortcut here says what it saves of the library's time, as the benchmarks `library` and
 * `range` count it. A CUPTI record would take two thirds longer without the table of templates, and
 * half as long again without that of names. tests/unit/client-lib/test_fast_paths.c checks that no
 * shortcut changes a byte on the wire.
 */
#pragma once

#include <string.h>

#include "client-lib/buffer/chunk.h"
#include "proto/util/hash.h"

#define CHUNK_WRITER_NAME_BITS 9
#define CHUNK_WRITER_TEMPLATE_BITS 11
#define CHUNK_WRITER_WAYS 4
#define CHUNK_WRITER_SPREAD UINT64_C(0x9e3779b97f4a7c15)
#define CHUNK_WRITER_INLINE static inline __attribute__((always_inline))

struct chunk_writer {
	/* It is NULL while the thread has no chunk. */
	struct chunk *chunk;
	/*
	 * A visit lasts from recorder_enter to recorder_leave. Within one, the text at the address
	 * of a name stays the same, unless it is a range's, so it is compared only once. That saves
	 * a sixth of a CUPTI record's time.
	 */
	uint64_t visit;
	/*
	 * These hash tables hold offsets in the chunk, or 0 in a free place. A key may be in any of
	 * CHUNK_WRITER_WAYS places in a row. They are cleared for each new chunk.
	 */
	struct {
		/* These point at the texts, since the first name's own offset is 0. */
		uint32_t names[(1 << CHUNK_WRITER_NAME_BITS) + CHUNK_WRITER_WAYS - 1];
		uint32_t templates[(1 << CHUNK_WRITER_TEMPLATE_BITS) + CHUNK_WRITER_WAYS - 1];
	} cache;
};

/*
 * Adds a checked record, with its name and template unless the chunk has them. Returns 0, -E2BIG
 * for too long a name, or else the bytes that a new chunk must have for it.
 */
int chunk_writer_add(struct chunk_writer *writer, const struct record *record);

/* Returns whether there is a chunk that has that much room and belongs to the present source. */
CHUNK_WRITER_INLINE bool chunk_writer_has_room(const struct chunk_writer *writer, size_t bytes)
{
	const struct chunk *chunk = writer->chunk;
	return chunk && chunk->capacity - chunk->length >= bytes &&
	       chunk->source == atomic_load_explicit(&chunk_present_source, memory_order_relaxed);
}

CHUNK_WRITER_INLINE void *chunk_writer_append_entry(struct chunk *chunk, size_t bytes,
						    uint32_t template_offset)
{
	struct entry *entry = (struct entry *)(chunk->entries + chunk->length);
	chunk->length += bytes;
	*entry = (struct entry){.bytes = (uint32_t)bytes, .template_offset = template_offset};
	return entry;
}

CHUNK_WRITER_INLINE uint64_t chunk_writer_name_key(const struct record *record)
{
	if (record->kind != KPROF__KIND__KIND_RANGE)
		return (uintptr_t)record->name;
	/* The names of ranges all come from the few buffers of a thread's stack. */
	size_t length = record->name_length ? record->name_length : strlen(record->name);
	return XXH3_64bits(record->name, length) ^ (uintptr_t)record->category;
}

CHUNK_WRITER_INLINE bool chunk_writer_is_name(const struct chunk_writer *writer,
					      struct name_copy *copy, const struct record *record,
					      uint64_t key)
{
	if (copy->key != key || copy->name.kind != record->kind ||
	    copy->name.category != record->category)
		return false;
	if (record->kind == KPROF__KIND__KIND_RANGE)
		return strcmp(copy->text, record->name) == 0;
	if (__builtin_expect(copy->visit == writer->visit, true))
		return true;
	if (strcmp(copy->text, record->name) != 0)
		return false;
	copy->visit = writer->visit;
	return true;
}

/* With half as many registers and comparisons, a CUPTI record takes a fifth less time. */
CHUNK_WRITER_INLINE uint64_t chunk_writer_pair(uint32_t first, uint32_t second)
{
	return first | (uint64_t)second << 32;
}

CHUNK_WRITER_INLINE uint32_t *
chunk_writer_template_places(struct chunk_writer *writer, const struct record *record, uint64_t key)
{
	const struct record_values *values = &record->values;
	const struct shape *shape = &values->shape;
	if (kind_is_on_host(record->kind))
		key += values->thread;
	else
		key += chunk_writer_pair(shape->grid[0], shape->grid[1]) * 0x10001 +
		       (chunk_writer_pair(shape->grid[2], shape->block[0]) << 9) +
		       (chunk_writer_pair(shape->block[1], shape->block[2]) << 17) +
		       (chunk_writer_pair(shape->registers, shape->shared_bytes) << 5) +
		       (chunk_writer_pair(shape->static_shared_bytes, values->device) << 12) +
		       (values->stream << 27) + (values->graph << 21);
	return &writer->cache
			.templates[key * CHUNK_WRITER_SPREAD >> (64 - CHUNK_WRITER_TEMPLATE_BITS)];
}

CHUNK_WRITER_INLINE bool chunk_writer_is_template(const struct record_template *common,
						  const struct record_values *values, bool on_host)
{
	if (on_host)
		return common->thread == values->thread;
	_Static_assert(sizeof(struct shape) == 9 * sizeof(uint32_t), "all of a shape is compared");
#define DIFFERENCE(first, second)                           \
	(chunk_writer_pair(common->first, common->second) ^ \
	 chunk_writer_pair(values->first, values->second))
	return !(DIFFERENCE(shape.grid[0], shape.grid[1]) |
		 DIFFERENCE(shape.grid[2], shape.block[0]) |
		 DIFFERENCE(shape.block[1], shape.block[2]) |
		 DIFFERENCE(shape.registers, shape.shared_bytes) |
		 DIFFERENCE(shape.static_shared_bytes, device) | (common->stream ^ values->stream) |
		 (common->graph ^ values->graph));
#undef DIFFERENCE
}

/*
 * Returns the offset of the record's template, or 0 if the chunk has none. There must be a chunk.
 */
CHUNK_WRITER_INLINE uint32_t chunk_writer_find_template(struct chunk_writer *writer,
							const struct record *record)
{
	uint64_t key = chunk_writer_name_key(record);
	const uint32_t *first = chunk_writer_template_places(writer, record, key);
	for (const uint32_t *place = first; place < first + CHUNK_WRITER_WAYS && *place; place++) {
		const struct record_template *common =
			(const struct record_template *)(writer->chunk->entries + *place);
		if (chunk_writer_is_template(common, &record->values,
					     kind_is_on_host(record->kind)) &&
		    chunk_writer_is_name(writer, common->name, record, key))
			return *place;
	}
	return 0;
}

/* Appends the record, for which there must be room, and returns the place for its metrics. */
CHUNK_WRITER_INLINE void *chunk_writer_append_record(struct chunk *chunk,
						     const struct record *record,
						     uint32_t template_offset, size_t bytes)
{
	const struct record_values *values = &record->values;
	bool on_host = kind_is_on_host(record->kind);
	struct record_entry *stored = chunk_writer_append_entry(chunk, bytes, template_offset);
	stored->start_ns = values->start_ns;
	stored->duration_ns = values->end_ns - values->start_ns;
	stored->correlation = values->correlation;
	if (on_host) {
		stored->depth = values->depth;
		stored->self_ns = values->self_ns;
	} else {
		stored->bytes = values->bytes;
		if (values->graph != VALUE_UNKNOWN)
			stored->graph_node = values->graph_node;
	}
	return (uint8_t *)stored + record_entry_bytes(on_host, &values->graph);
}

/*
 * This is the fast path. It adds the record if that is valid, has no metrics, and finds its
 * template and enough room in the chunk. Otherwise it does nothing, and returns false. Since it is
 * inline, the caller's record can stay in registers. That saves a seventh of a CUPTI record's time,
 * and 3% of a range's.
 */
CHUNK_WRITER_INLINE bool chunk_writer_add_cached(struct chunk_writer *writer,
						 const struct record *record)
{
	size_t bytes = record_entry_bytes(kind_is_on_host(record->kind), &record->values.graph);
	if (record_check(record) < 0 || record->metric_count ||
	    !chunk_writer_has_room(writer, bytes))
		return false;
	uint32_t template_offset = chunk_writer_find_template(writer, record);
	if (template_offset)
		chunk_writer_append_record(writer->chunk, record, template_offset, bytes);
	return template_offset != 0;
}
