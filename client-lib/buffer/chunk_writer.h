/*
 * Writes one thread's records into its chunk. What most records need is inline, so that a caller
 * which keeps its event to itself never has to store it.
 */
#pragma once

#include <string.h>

#include "client-lib/buffer/chunk.h"
#include "client-lib/process/shared.h"
#include "proto/util/hash.h"

#define WRITER_NAME_BITS 9
#define WRITER_FORM_BITS 11
#define WRITER_WAYS 4
#define WRITER_SPREAD UINT64_C(0x9e3779b97f4a7c15)
#define WRITER_INLINE static inline __attribute__((always_inline))

struct writer {
	/* NULL if there is none. */
	struct chunk *chunk;
	/* Within one visit, the text at the address of a name stays the same, except a range's. */
	uint64_t visit;
	/* Offsets in the chunk, found by a hash and then compared. Cleared for each new chunk. */
	struct {
		/* Of the texts, since the first name's own offset is 0, which is a free place. */
		uint32_t names[(1 << WRITER_NAME_BITS) + WRITER_WAYS - 1];
		uint32_t forms[(1 << WRITER_FORM_BITS) + WRITER_WAYS - 1];
	} cache;
};

/*
 * Adds a checked event, with its name and form unless the chunk has them. Returns 0, -E2BIG for too
 * long a name, or else the bytes that a new chunk must have for it.
 */
int writer_add(struct writer *writer, const struct event *event);

WRITER_INLINE bool writer_has_room(const struct writer *writer, size_t bytes)
{
	const struct chunk *chunk = writer->chunk;
	return chunk && chunk->capacity - chunk->length >= bytes &&
	       chunk->source == atomic_load_explicit(&shared.process.source, memory_order_relaxed);
}

WRITER_INLINE void *writer_append_entry(struct chunk *chunk, size_t bytes, uint32_t form)
{
	struct entry *entry = (struct entry *)(chunk->entries + chunk->length);
	chunk->length += bytes;
	/* The background thread was the last to read this memory. */
	if (chunk->capacity - chunk->length > PREFETCH_BYTES)
		__builtin_prefetch(chunk->entries + chunk->length + PREFETCH_BYTES, 1);
	*entry = (struct entry){.bytes = (uint32_t)bytes, .form = form};
	return entry;
}

WRITER_INLINE uint64_t writer_name_key(const struct event *event)
{
	if (event->kind != KPROF__KIND__KIND_RANGE)
		return (uintptr_t)event->name;
	/* The names of ranges all come from the few buffers of a thread's stack. */
	size_t length = event->name_length ? event->name_length : strlen(event->name);
	return XXH3_64bits(event->name, length) ^ (uintptr_t)event->category;
}

WRITER_INLINE bool writer_is_name(const struct writer *writer, struct name_copy *copy,
				  const struct event *event, uint64_t key)
{
	if (copy->key != key || copy->name.kind != event->kind ||
	    copy->name.category != event->category)
		return false;
	if (event->kind == KPROF__KIND__KIND_RANGE)
		return strcmp(copy->text, event->name) == 0;
	if (__builtin_expect(copy->visit == writer->visit, true))
		return true;
	if (strcmp(copy->text, event->name) != 0)
		return false;
	copy->visit = writer->visit;
	return true;
}

/* Numbers in twos need half the registers and comparisons. */
WRITER_INLINE uint64_t writer_pair(uint32_t first, uint32_t second)
{
	return first | (uint64_t)second << 32;
}

WRITER_INLINE uint32_t *writer_form_places(struct writer *writer, const struct event *event,
					   uint64_t key)
{
	const struct work *work = &event->work;
	const struct shape *shape = &work->shape;
	if (kind_is_on_host(event->kind))
		key += work->thread;
	else
		key += writer_pair(shape->grid[0], shape->grid[1]) * 0x10001 +
		       (writer_pair(shape->grid[2], shape->block[0]) << 9) +
		       (writer_pair(shape->block[1], shape->block[2]) << 17) +
		       (writer_pair(shape->registers, shape->shared_bytes) << 5) +
		       (writer_pair(shape->static_shared_bytes, work->device) << 12) +
		       (work->stream << 27) + (work->graph << 21);
	return &writer->cache.forms[key * WRITER_SPREAD >> (64 - WRITER_FORM_BITS)];
}

WRITER_INLINE bool writer_is_form(const struct form *form, const struct work *work, bool on_host)
{
	if (on_host)
		return form->thread == work->thread;
	_Static_assert(sizeof(struct shape) == 9 * sizeof(uint32_t), "all of a shape is compared");
#define DIFFERENCE(first, second) \
	(writer_pair(form->first, form->second) ^ writer_pair(work->first, work->second))
	return !(DIFFERENCE(shape.grid[0], shape.grid[1]) |
		 DIFFERENCE(shape.grid[2], shape.block[0]) |
		 DIFFERENCE(shape.block[1], shape.block[2]) |
		 DIFFERENCE(shape.registers, shape.shared_bytes) |
		 DIFFERENCE(shape.static_shared_bytes, device) | (form->stream ^ work->stream) |
		 (form->graph ^ work->graph));
#undef DIFFERENCE
}

/* Its offset, or 0. There must be a chunk. */
WRITER_INLINE uint32_t writer_find_form(struct writer *writer, const struct event *event)
{
	uint64_t key = writer_name_key(event);
	const uint32_t *first = writer_form_places(writer, event, key);
	for (const uint32_t *place = first; place < first + WRITER_WAYS && *place; place++) {
		const struct form *form = (const struct form *)(writer->chunk->entries + *place);
		if (writer_is_form(form, &event->work, kind_is_on_host(event->kind)) &&
		    writer_is_name(writer, form->name, event, key))
			return *place;
	}
	return 0;
}

/* Returns the place for its metrics. */
WRITER_INLINE void *writer_append_record(struct chunk *chunk, const struct event *event,
					 uint32_t form, size_t bytes)
{
	const struct work *work = &event->work;
	bool on_host = kind_is_on_host(event->kind);
	struct record *record = writer_append_entry(chunk, bytes, form);
	record->start_ns = work->start_ns;
	record->duration_ns = work->end_ns - work->start_ns;
	record->correlation = work->correlation;
	if (on_host) {
		record->depth = work->depth;
		record->self_ns = work->self_ns;
	} else {
		record->bytes = work->bytes;
	}
	return (uint8_t *)record + record_bytes(on_host);
}

/* Adds a valid event with no metrics whose form the chunk has. false: nothing was done. */
WRITER_INLINE bool writer_add_familiar(struct writer *writer, const struct event *event)
{
	size_t bytes = record_bytes(kind_is_on_host(event->kind));
	if (event_check(event) < 0 || event->metric_count || !writer_has_room(writer, bytes))
		return false;
	uint32_t form = writer_find_form(writer, event);
	if (form)
		writer_append_record(writer->chunk, event, form, bytes);
	return form != 0;
}
