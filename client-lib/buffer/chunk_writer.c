/* The slow path of writing a record, which adds its name and its template to the chunk. */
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

/* Returns the place that has the key, or else one for it. There must be a chunk. */
static uint32_t *name_place(struct chunk_writer *writer, uint64_t key)
{
	uint32_t *first =
		&writer->cache.names[key * CHUNK_WRITER_SPREAD >> (64 - CHUNK_WRITER_NAME_BITS)];
	for (uint32_t *place = first; place < first + CHUNK_WRITER_WAYS; place++)
		if (!*place || name_at(writer->chunk, *place)->key == key)
			return place;
	return first;
}

static struct name_copy *find_name(struct chunk_writer *writer, const struct record *record,
				   uint64_t key)
{
	uint32_t offset = *name_place(writer, key);
	struct name_copy *copy = offset ? name_at(writer->chunk, offset) : NULL;
	return copy && chunk_writer_is_name(writer, copy, record, key) ? copy : NULL;
}

static size_t name_bytes(size_t length)
{
	return (sizeof(struct name_copy) + length + 8) & ~(size_t)7;
}

static struct name_copy *copy_name(struct chunk_writer *writer, const struct record *record,
				   uint64_t key, size_t length)
{
	struct name_copy *copy = chunk_writer_append_entry(writer->chunk, name_bytes(length), 0);
	copy->key = key;
	copy->visit = writer->visit;
	copy->name = (struct name){.kind = record->kind,
				   .length = (uint32_t)length,
				   .text = copy->text,
				   .category = record->category};
	*(char *)mempcpy(copy->text, record->name, length) = '\0';
	*name_place(writer, key) = offset_in(writer->chunk, copy->text);
	return copy;
}

static uint32_t add_template(struct chunk_writer *writer, const struct record *record,
			     struct name_copy *name)
{
	const struct record_values *values = &record->values;
	struct record_template *common =
		chunk_writer_append_entry(writer->chunk, sizeof(*common), 0);
	common->name = name;
	common->family = kind_family(record->kind);
	common->number = (struct shape_number){0};
	if (kind_is_on_host(record->kind)) {
		common->thread = values->thread;
	} else {
		common->stream = values->stream;
		common->graph = values->graph;
		common->device = values->device;
		common->shape = values->shape;
	}
	uint32_t *first = chunk_writer_template_places(writer, record, name->key);
	uint32_t *place = first;
	while (place < first + CHUNK_WRITER_WAYS && *place)
		place++;
	return *(place < first + CHUNK_WRITER_WAYS ? place : first) =
		       offset_in(writer->chunk, common);
}

int chunk_writer_add(struct chunk_writer *writer, const struct record *record)
{
	size_t metric_bytes = record->metric_count * sizeof(*record->metrics);
	size_t bytes = record_entry_bytes(kind_is_on_host(record->kind), &record->values.graph) +
		       metric_bytes;
	uint32_t template_offset = chunk_writer_has_room(writer, bytes)
					   ? chunk_writer_find_template(writer, record)
					   : 0;
	if (!template_offset) {
		uint64_t key = chunk_writer_name_key(record);
		size_t needed = sizeof(struct record_template) + bytes;
		struct name_copy *name = chunk_writer_has_room(writer, needed)
						 ? find_name(writer, record, key)
						 : NULL;
		if (!name) {
			size_t length = strnlen(record->name, LIMIT_NAME_BYTES + 1);
			if (length > LIMIT_NAME_BYTES)
				return -E2BIG;
			needed += name_bytes(length);
			if (!chunk_writer_has_room(writer, needed))
				return (int)needed;
			name = copy_name(writer, record, key, length);
		}
		template_offset = add_template(writer, record, name);
	}
	void *metrics = chunk_writer_append_record(writer->chunk, record, template_offset, bytes);
	if (metric_bytes)
		memcpy(metrics, record->metrics, metric_bytes);
	return 0;
}
