/* Sorts records by counting those of each device. A block of one device is not copied. */
#include "daemon/store/format/block_parts.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* The last is for the records that name no device. */
#define GROUP_COUNT (LIMIT_DEVICES + 1)

static size_t group_of(uint64_t device)
{
	return MIN(device, LIMIT_DEVICES);
}

/* Sets the parts' ends, and order[i] to the row that is to become row i. */
static void find_order(struct block_parts *parts, const struct records *records, uint32_t *order)
{
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	uint32_t next[GROUP_COUNT] = {0};
	for (size_t row = 0; row < records->count; row++)
		next[group_of(devices[row])]++;
	parts->count = 0;
	for (uint32_t group = 0, end = 0; group < GROUP_COUNT; group++) {
		uint32_t count = next[group];
		next[group] = end;
		end += count;
		if (count)
			parts->ends[parts->count++] = end;
	}
	for (size_t row = 0; row < records->count; row++)
		order[next[group_of(devices[row])]++] = (uint32_t)row;
}

static void copy_rows(uint64_t *to, const uint64_t *from, const uint32_t *order, size_t count)
{
	for (size_t row = 0; row < count; row++)
		to[row] = from[order[row]];
}

static int copy_in_order(struct records *to, const struct records *from, const uint32_t *order)
{
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (!from->columns[column])
			continue;
		if (!records_column(to, column))
			return -ENOMEM;
		copy_rows(to->columns[column], from->columns[column], order, from->count);
	}
	for (size_t i = 0; i < from->metric_count; i++) {
		uint64_t *values;
		if (records_metric(to, from->metrics[i].name, &values) < 0)
			return -ENOMEM;
		copy_rows(values, from->metrics[i].values, order, from->count);
	}
	to->count = from->count;
	to->uniform_columns = from->uniform_columns;
	return 0;
}

int block_parts_init(struct block_parts *parts, const struct block *block, struct extent extent)
{
	const struct records *records = &block->records;
	*parts = (struct block_parts){.whole = *block, .extent = extent, .count = 1};
	if (block_family(block) != FAMILY_GPU || records_all_equal(records, COLUMN_DEVICE))
		return 0;
	parts->ends = reallocarray(NULL, GROUP_COUNT + records->count, sizeof(*parts->ends));
	if (!parts->ends)
		return -ENOMEM;
	uint32_t *order = &parts->ends[GROUP_COUNT];
	find_order(parts, records, order);
	parts->whole.records = (struct records){.capacity = records->count};
	return copy_in_order(&parts->whole.records, records, order);
}

struct block_part block_parts_get(const struct block_parts *parts, size_t number)
{
	struct block_part part = {parts->whole, parts->extent};
	if (!parts->ends)
		return part;
	size_t first = number ? parts->ends[number - 1] : 0;
	part.block.records =
		records_slice(&parts->whole.records, first, parts->ends[number] - first);
	part.block.records.uniform_columns |= COLUMN_BIT(COLUMN_DEVICE);
	part.extent = block_extent(&part.block);
	return part;
}

void block_parts_release(struct block_parts *parts)
{
	if (parts->ends)
		records_release(&parts->whole.records);
	free(parts->ends);
}
