/* Makes blocks of batches, by giving each the names and shapes that its records use. */
#include "daemon/store/format/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

#define FEW_RECORDS 256

/* The new entries of a map say that the block does not use them yet. */
static int widen_map(struct number_map *map, size_t needed)
{
	size_t before = map->capacity;
	if (needed <= before)
		return 0;
	if (ARRAY_RESERVE(map->numbers, map->capacity, needed) < 0)
		return -ENOMEM;
	memset(map->numbers + before, 0, (map->capacity - before) * sizeof(*map->numbers));
	return 0;
}

static void release_maps(struct batch_joiner *joiner)
{
	free(joiner->names.numbers);
	free(joiner->shapes.numbers);
	joiner->names = joiner->shapes = (struct number_map){0};
}

static int prepare(struct batch_joiner *joiner, const struct batch *batch)
{
	/* After a reset, a name may get a second entry in the block, which does no harm. */
	if (joiner->definitions != batch->definitions)
		release_maps(joiner);
	joiner->definitions = batch->definitions;
	if (widen_map(&joiner->names, batch->name_count) < 0)
		return -ENOMEM;
	return widen_map(&joiner->shapes, batch->shape_count);
}

static int add_shape(struct batch_joiner *joiner, uint64_t number)
{
	struct block *block = &joiner->block;
	struct block_shape shape = *definitions_shape(joiner->definitions, number);
	uint32_t *name = &joiner->names.numbers[shape.name];
	if (ARRAY_RESERVE(block->names, joiner->name_capacity, block->name_count + 1) < 0 ||
	    ARRAY_RESERVE(block->shapes, joiner->shape_capacity, block->shape_count + 1) < 0)
		return -ENOMEM;
	if (!*name) {
		block->names[block->name_count++] = (struct block_name){.id = shape.name};
		*name = (uint32_t)block->name_count;
	}
	shape.name = *name - 1;
	block->shapes[block->shape_count++] = shape;
	joiner->shapes.numbers[number] = (uint32_t)block->shape_count;
	return 0;
}

/* Writes the block's number for the shape of each of the batch's records. */
static int renumber(struct batch_joiner *joiner, const struct batch *batch, uint64_t *out)
{
	if (prepare(joiner, batch) < 0)
		return -ENOMEM;
	/* A batch with no shapes has no records either. */
	if (!joiner->shapes.numbers)
		return 0;
	const uint64_t *shapes = batch->records.columns[COLUMN_SHAPE];
	const uint32_t *numbers = joiner->shapes.numbers;
	for (size_t row = 0, count = batch->records.count; row < count; row++) {
		if (!numbers[shapes[row]] && add_shape(joiner, shapes[row]) < 0)
			return -ENOMEM;
		out[row] = numbers[shapes[row]] - 1;
	}
	return 0;
}

/* Full columns for each of many short-lived processes would leave the heap with large holes. */
static int make_room(struct records *records, size_t count)
{
	if (count <= records->capacity)
		return 0;
	struct records larger = {.capacity =
					 count <= FEW_RECORDS ? FEW_RECORDS : BLOCK_MAX_RECORDS};
	int rc = records_append(&larger, records);
	records_release(records);
	*records = larger;
	return rc;
}

int batch_joiner_add(struct batch_joiner *joiner, const struct batch *batch)
{
	struct records *records = &joiner->block.records;
	size_t first = records->count;
	int rc = make_room(records, first + batch->records.count);
	if (rc == 0)
		rc = records_append(records, &batch->records);
	return rc < 0 ? rc : renumber(joiner, batch, records->columns[COLUMN_SHAPE] + first);
}

int batch_joiner_borrow(struct batch_joiner *joiner, const struct batch *batch)
{
	uint64_t *shapes = reallocarray(NULL, batch->records.count, sizeof(*shapes));
	joiner->borrows = true;
	joiner->block.records = batch->records;
	joiner->block.records.columns[COLUMN_SHAPE] = shapes;
	return shapes ? renumber(joiner, batch, shapes) : -ENOMEM;
}

void batch_joiner_release(struct batch_joiner *joiner)
{
	struct records *records = &joiner->block.records;
	if (joiner->borrows)
		*records =
			(struct records){.columns[COLUMN_SHAPE] = records->columns[COLUMN_SHAPE]};
	block_release(&joiner->block);
	release_maps(joiner);
	*joiner = (struct batch_joiner){0};
}
