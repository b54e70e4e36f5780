/* Packed records give the list that their columns give, or are refused. */
#include <stdlib.h>

#include "daemon/store/steps/packed_records.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

#define COUNT 1001
#define SHAPES 3
#define FIRST_VALUE (UINT64_C(1) << 40)

static const enum column optional[] = {COLUMN_STREAM, COLUMN_CORRELATION, COLUMN_BYTES,
				       COLUMN_GRAPH};

/* Each bit of `present` stands for one of the optional columns. */
static struct records random_records(unsigned present)
{
	struct records records = {.count = COUNT, .capacity = COUNT};
	uint64_t seed = present;
	for (size_t row = 0; row < COUNT; row++) {
		records_column(&records, COLUMN_SHAPE)[row] = unit_random(&seed) % SHAPES;
		records_column(&records, COLUMN_START)[row] =
			FIRST_VALUE + unit_random(&seed) % INT32_MAX;
		records_column(&records, COLUMN_DURATION)[row] = (uint32_t)unit_random(&seed);
		for (size_t i = 0; i < ARRAY_LENGTH(optional); i++) {
			uint64_t value = unit_random(&seed) % INT16_MAX;
			if (optional[i] == COLUMN_CORRELATION)
				value += FIRST_VALUE;
			else if (value % 3 == 0)
				value = VALUE_UNKNOWN;
			if (present >> i & 1)
				records_column(&records, optional[i])[row] = value;
		}
	}
	return records;
}

/* Returns whether the records could be packed. */
static bool check_packing(const struct records *records)
{
	struct packed_records *packed = packed_records_new(records);
	if (!packed)
		return false;
	const unsigned traits[SHAPES] = {TRAIT_KERNEL, TRAIT_TO_HOST, TRAIT_FROM_HOST};
	struct record_list lists[2] = {0};
	uint32_t labels[SHAPES];
	for (size_t way = 0; way < 2; way++) {
		ck_assert_int_eq(record_list_allocate(&lists[way], (size_t)2 * COUNT), 0);
		for (size_t i = 0; i < SHAPES; i++)
			record_list_add_name(&lists[way], (struct timeline_name){i, traits[i]},
					     &labels[i]);
		for (int twice = 0; twice < 2; twice++)
			ck_assert_int_eq(way ? packed_records_unpack(packed, labels, &lists[way])
					     : record_list_add(&lists[way], records, labels),
					 0);
		ck_assert_int_eq(record_list_sort(&lists[way]), 0);
	}
	ck_assert_uint_eq(lists[1].count, 2 * records->count);
	ck_assert_uint_eq(lists[1].longest_ns, lists[0].longest_ns);
	for (size_t i = 0; i < lists[0].count; i++) {
		struct gpu_record a = gpu_record_at(&lists[0].records, i);
		struct gpu_record b = gpu_record_at(&lists[1].records, i);
		if (a.start_ns != b.start_ns || a.end_ns != b.end_ns || a.bytes != b.bytes ||
		    a.correlation != b.correlation || a.stream != b.stream || a.name != b.name ||
		    a.traits != b.traits)
			ck_abort_msg("record %zu differs", i);
	}
	record_list_release(&lists[0]);
	record_list_release(&lists[1]);
	free(packed);
	return true;
}

START_TEST(any_column_may_be_missing)
{
	struct records records = random_records((unsigned)_i);
	ck_assert(check_packing(&records));
	records.count = 1;
	ck_assert(check_packing(&records));
	records_release(&records);
}
END_TEST

/* The first of two values is FIRST_VALUE or 0. The second fits, but no longer with one more step.
 */
static const struct {
	uint64_t first;
	uint64_t second;
	enum column column;
	int step;
} limits[] = {
	{FIRST_VALUE, FIRST_VALUE + INT32_MAX, COLUMN_START, 1},
	{FIRST_VALUE, FIRST_VALUE - INT32_MAX - 1, COLUMN_START, -1},
	{FIRST_VALUE, FIRST_VALUE + INT16_MAX, COLUMN_CORRELATION, 1},
	{FIRST_VALUE, FIRST_VALUE - INT16_MAX - 1, COLUMN_CORRELATION, -1},
	{0, UINT32_MAX, COLUMN_DURATION, 1},
	{0, UINT16_MAX - 1, COLUMN_STREAM, 1},
	{0, VALUE_UNKNOWN, COLUMN_STREAM, -1},
};

START_TEST(a_value_that_does_not_fit_is_refused)
{
	struct records records = random_records(~0U);
	records.count = 2;
	uint64_t *values = records.columns[limits[_i].column];
	values[0] = limits[_i].first;
	values[1] = limits[_i].second;
	ck_assert(check_packing(&records));
	values[1] += (uint64_t)limits[_i].step;
	ck_assert(!check_packing(&records));
	records_release(&records);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_column_may_be_missing, 0, 1 << ARRAY_LENGTH(optional));
	tcase_add_loop_test(tests, a_value_that_does_not_fit_is_refused, 0, ARRAY_LENGTH(limits));
}
