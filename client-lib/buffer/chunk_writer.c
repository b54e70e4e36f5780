#include "client-lib/buffer/chunk_writer.h"

static uint32_t offset_in(const struct chunk *chunk, const void *address)
{
	return (uint32_t)((const uint8_t *)address - chunk->entries);
}

static struct name_copy *name_at(struct chunk *chunk, uint32_t text_offset)
{
	return (struct name_copy *)(chunk->entries + text_offset -
				    offsetof(struct name_copy, text));
}

/* The place that has the key, or else one for it. There must be a chunk. */
static uint32_t *name_place(struct writer *writer, uint64_t key)
{
	uint32_t *first = &writer->cache.names[key * WRITER_SPREAD >> (64 - WRITER_NAME_BITS)];
	for (uint32_t *place = first; place < first + WRITER_WAYS; place++)
		if (!*place || name_at(writer->chunk, *place)->key == key)
			return place;
	return first;
}

static struct name_copy *find_name(struct writer *writer, const struct event *event, uint64_t key)
{
	uint32_t offset = *name_place(writer, key);
	struct name_copy *copy = offset ? name_at(writer->chunk, offset) : NULL;
	return copy && writer_is_name(writer, copy, event, key) ? copy : NULL;
}

static size_t name_bytes(size_t length)
{
	return (sizeof(struct name_copy) + length + 8) & ~(size_t)7;
}

static struct name_copy *copy_name(struct writer *writer, const struct event *event, uint64_t key,
				   size_t length)
{
	struct name_copy *copy = writer_append_entry(writer->chunk, name_bytes(length), 0);
	copy->key = key;
	copy->visit = writer->visit;
	copy->name = (struct name){.kind = event->kind,
				   .length = (uint32_t)length,
				   .text = copy->text,
				   .category = event->category};
	*(char *)mempcpy(copy->text, event->name, length) = '\0';
	*name_place(writer, key) = offset_in(writer->chunk, copy->text);
	return copy;
}

static uint32_t add_form(struct writer *writer, const struct event *event, struct name_copy *name)
{
	const struct work *work = &event->work;
	struct form *form = writer_append_entry(writer->chunk, sizeof(*form), 0);
	form->name = name;
	form->family = kind_family(event->kind);
	form->number = (struct shape_number){0};
	if (kind_is_on_host(event->kind)) {
		form->thread = work->thread;
	} else {
		form->stream = work->stream;
		form->graph = work->graph;
		form->device = work->device;
		form->shape = work->shape;
	}
	uint32_t *first = writer_form_places(writer, event, name->key);
	uint32_t *place = first;
	while (place < first + WRITER_WAYS && *place)
		place++;
	return *(place < first + WRITER_WAYS ? place : first) = offset_in(writer->chunk, form);
}

int writer_add(struct writer *writer, const struct event *event)
{
	size_t metric_bytes = event->metric_count * sizeof(*event->metrics);
	size_t bytes = record_bytes(kind_is_on_host(event->kind)) + metric_bytes;
	uint32_t form = writer_has_room(writer, bytes) ? writer_find_form(writer, event) : 0;
	if (!form) {
		uint64_t key = writer_name_key(event);
		size_t needed = sizeof(struct form) + bytes;
		struct name_copy *name =
			writer_has_room(writer, needed) ? find_name(writer, event, key) : NULL;
		if (!name) {
			size_t length = strnlen(event->name, LIMIT_NAME_BYTES + 1);
			if (length > LIMIT_NAME_BYTES)
				return -E2BIG;
			needed += name_bytes(length);
			if (!writer_has_room(writer, needed))
				return (int)needed;
			name = copy_name(writer, event, key, length);
		}
		form = add_form(writer, event, name);
	}
	void *metrics = writer_append_record(writer->chunk, event, form, bytes);
	if (metric_bytes)
		memcpy(metrics, event->metrics, metric_bytes);
	return 0;
}
