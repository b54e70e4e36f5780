/* Turns steps into records. A block of a few steps costs nearly as much as one of hundreds. */
#include "daemon/store/steps/step_blocks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

#define STEPS_PER_BLOCK 4096
/* A block is read for every window that it touches. */
#define MAX_BLOCK_NS (16 * MINUTE_NS)

static int fill_block(struct records *records, uint64_t device, const struct step *steps)
{
	uint64_t *shapes = records_column(records, COLUMN_SHAPE);
	uint64_t *starts_ns = records_column(records, COLUMN_START);
	uint64_t *durations_ns = records_column(records, COLUMN_DURATION);
	uint64_t *devices = records_column(records, COLUMN_DEVICE);
	if (!shapes || !starts_ns || !durations_ns || !devices)
		return -ENOMEM;
	for (size_t row = 0; row < records->count; row++) {
		shapes[row] = 0;
		starts_ns[row] = steps[row].span.from_ns;
		durations_ns[row] = steps[row].span.until_ns - steps[row].span.from_ns;
		devices[row] = device;
	}
	for (int metric = 0; metric < STEP_METRIC_COUNT; metric++) {
		uint64_t *values;
		int rc = records_metric(records, step_metric_name(metric), &values);
		if (rc < 0)
			return rc;
		for (size_t row = 0; row < records->count; row++)
			memcpy(&values[row], &(double){(double)steps[row].metrics[metric]},
			       sizeof(double));
	}
	return 0;
}

static void store_held(struct store *store, struct step_blocks *blocks)
{
	struct found_steps *held = &blocks->held;
	if (held->count == 0)
		return;
	struct block_name name = {names_intern(store, KPROF__KIND__KIND_STEP, NULL, held->found_by),
				  KPROF__KIND__KIND_STEP};
	struct block_shape shape = {0, shape_none};
	struct block block = {.records = {.count = held->count, .capacity = held->count},
			      .name_count = 1,
			      .names = &name,
			      .shape_count = 1,
			      .shapes = &shape};
	if (db_check(&store->db, fill_block(&block.records, blocks->device, held->items)) == 0)
		blocks_insert(store, blocks->source, &block, store->clock.now_ns);
	records_release(&block.records);
	held->count = 0;
}

void step_blocks_add(struct store *store, struct step_blocks *blocks,
		     const struct found_steps *found)
{
	struct found_steps *held = &blocks->held;
	if (held->count && found->count && strcmp(held->found_by, found->found_by) != 0)
		store_held(store, blocks);
	for (size_t i = 0; i < found->count; i++) {
		const struct step *step = &found->items[i];
		if (held->count == STEPS_PER_BLOCK ||
		    (held->count &&
		     step->span.from_ns - held->items[0].span.from_ns > MAX_BLOCK_NS))
			store_held(store, blocks);
		if (db_check(&store->db,
			     ARRAY_RESERVE(held->items, blocks->capacity, held->count + 1)) < 0)
			return;
		held->found_by = found->found_by;
		held->items[held->count++] = *step;
	}
}

void step_blocks_finish(struct store *store, struct step_blocks *blocks)
{
	store_held(store, blocks);
	free(blocks->held.items);
}
