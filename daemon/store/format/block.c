/* Finds the extent of a block, and joins blocks by merging their dictionaries. */
#include "daemon/store/format/block.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "proto/util/vector.h"

struct dictionary_entry {
	uint32_t index;
	UT_hash_handle hh;
	uint8_t key[];
};

/* Valid times fit a signed number, which compares faster. */
static VECTORIZED struct extent extent_of(const uint64_t *starts_ns, const uint64_t *durations_ns,
					  size_t count)
{
	int64_t first_ns = INT64_MAX;
	int64_t last_ns = 0;
	int64_t end_ns = 0;
	for (size_t row = 0; row < count; row++) {
		first_ns = MIN(first_ns, (int64_t)starts_ns[row]);
		last_ns = MAX(last_ns, (int64_t)starts_ns[row]);
		end_ns = MAX(end_ns, (int64_t)(starts_ns[row] + durations_ns[row]));
	}
	return (struct extent){(uint64_t)first_ns, (uint64_t)last_ns, (uint64_t)end_ns};
}

struct extent records_extent(const struct records *records)
{
	return records->count ? extent_of(records->columns[COLUMN_START],
					  records->columns[COLUMN_DURATION], records->count)
			      : EXTENT_EMPTY;
}

struct extent block_extent(const struct block *block)
{
	return records_extent(&block->records);
}

enum family block_family(const struct block *block)
{
	return kind_family(block->names[0].kind);
}

void block_release(struct block *block)
{
	records_release(&block->records);
	free(block->names);
	free(block->shapes);
	*block = (struct block){0};
}

/* Sets *index to the key's number. A new key gets the next one. */
static int intern(struct dictionary_entry **table, const void *key, size_t bytes, uint32_t *index)
{
	struct dictionary_entry *entry;
	HASH_FIND(hh, *table, key, bytes, entry);
	if (!entry) {
		entry = calloc(1, sizeof(*entry) + bytes);
		if (!entry)
			return -ENOMEM;
		memcpy(entry->key, key, bytes);
		entry->index = HASH_COUNT(*table);
		HASH_ADD(hh, *table, key, bytes, entry);
		if (!HASH_ADDED(entry)) {
			free(entry);
			return -ENOMEM;
		}
	}
	*index = entry->index;
	return 0;
}

static int add_shape(struct block_builder *builder, const struct block_name *name,
		     struct block_shape shape, uint32_t *index)
{
	struct block *block = &builder->block;
	if (ARRAY_RESERVE(block->names, builder->name_capacity, block->name_count + 1) < 0 ||
	    ARRAY_RESERVE(block->shapes, builder->shape_capacity, block->shape_count + 1) < 0 ||
	    intern(&builder->name_index, &name->id, sizeof(name->id), &shape.name) < 0 ||
	    intern(&builder->shape_index, &shape, sizeof(shape), index) < 0)
		return -ENOMEM;
	if (shape.name == block->name_count)
		block->names[block->name_count++] = *name;
	if (*index == block->shape_count)
		block->shapes[block->shape_count++] = shape;
	return 0;
}

bool block_has_room(const struct block *block, const struct records *records)
{
	return block->records.count + records->count <= BLOCK_MAX_RECORDS &&
	       block->records.metric_count + records->metric_count <= LIMIT_BATCH_METRICS;
}

int block_builder_add(struct block_builder *builder, const struct block *block)
{
	uint32_t *renumbered = calloc(block->shape_count + 1, sizeof(*renumbered));
	int rc = renumbered ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < block->shape_count; i++)
		rc = add_shape(builder, &block->names[block->shapes[i].name], block->shapes[i],
			       &renumbered[i]);

	struct records *records = &builder->block.records;
	size_t row = records->count;
	records->capacity = BLOCK_MAX_RECORDS;
	if (rc == 0)
		rc = records_append(records, &block->records);
	for (uint64_t *shapes = records->columns[COLUMN_SHAPE]; rc == 0 && row < records->count;
	     row++)
		shapes[row] = renumbered[shapes[row]];
	free(renumbered);
	return rc;
}

int block_builder_add_row(struct block_builder *builder, const struct block *block, size_t row)
{
	struct records one = records_slice(&block->records, row, 1);
	struct block_shape shape = block->shapes[block->records.columns[COLUMN_SHAPE][row]];
	uint32_t index = 0;
	int rc = add_shape(builder, &block->names[shape.name], shape, &index);
	uint64_t renumbered = index;
	one.columns[COLUMN_SHAPE] = &renumbered;
	builder->block.records.capacity = BLOCK_MAX_RECORDS;
	return rc < 0 ? rc : records_append(&builder->block.records, &one);
}

void block_builder_release(struct block_builder *builder)
{
	block_release(&builder->block);
	HASH_RELEASE(builder->name_index, free);
	HASH_RELEASE(builder->shape_index, free);
	*builder = (struct block_builder){0};
}
