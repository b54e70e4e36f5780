/* Grouping a block by device keeps every record whole, and each device's in their order. */
#include "daemon/store/format/block_parts.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

#define ROWS 1000

static const uint64_t devices[] = {0, 7, LIMIT_DEVICES - 1, VALUE_UNKNOWN};

/* A record's start is its row, and its other values follow from that. */
static struct block block_of(struct block_name *name, size_t device_count)
{
	struct block block = {.records.capacity = ROWS, .names = name, .name_count = 1};
	struct records *records = &block.records;
	uint64_t *metric;
	ck_assert_int_eq(records_metric(records, "flops", &metric), 0);
	uint64_t seed = 1;
	for (size_t row = 0; row < ROWS; row = ++records->count) {
		records_column(records, COLUMN_DEVICE)[row] =
			devices[unit_random(&seed) % device_count];
		records_column(records, COLUMN_START)[row] = row;
		records_column(records, COLUMN_DURATION)[row] = 2 * row;
		metric[row] = 3 * row;
	}
	return block;
}

START_TEST(each_part_has_all_the_records_of_its_device)
{
	struct block block =
		block_of(&(struct block_name){1, KPROF__KIND__KIND_KERNEL}, (size_t)_i);
	struct block_parts parts;
	ck_assert_int_eq(block_parts_init(&parts, &block, block_extent(&block)), 0);
	ck_assert_uint_eq(parts.count, _i);
	for (size_t i = 0; i < parts.count; i++) {
		struct block_part part = block_parts_get(&parts, i);
		const struct records *records = &part.block.records;
		size_t next = 0;
		for (size_t row = 0; row < ROWS; row++) {
			if (block.records.columns[COLUMN_DEVICE][row] != devices[i])
				continue;
			ck_assert_uint_eq(records->columns[COLUMN_DEVICE][next], devices[i]);
			ck_assert_uint_eq(records->columns[COLUMN_START][next], row);
			ck_assert_uint_eq(records->columns[COLUMN_DURATION][next], 2 * row);
			ck_assert_uint_eq(records->metrics[0].values[next++], 3 * row);
		}
		ck_assert_uint_eq(records->count, next);
		ck_assert_uint_eq(part.extent.first_ns, records->columns[COLUMN_START][0]);
		ck_assert_uint_eq(part.extent.end_ns, 3 * records->columns[COLUMN_START][next - 1]);
	}
	block_parts_release(&parts);
	records_release(&block.records);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, each_part_has_all_the_records_of_its_device, 1,
			    ARRAY_LENGTH(devices) + 1);
}
