/* Tests that columns survive packing, and that malformed ones are refused. */
#include <errno.h>
#include <string.h>

#include "proto/wire/packing.h"
#include "tests/unit/unit.h"

static void fill_randomly(uint64_t *values, size_t count, uint64_t *seed)
{
	uint64_t base = unit_random(seed) % 2 ? unit_random(seed) : VALUE_UNKNOWN;
	unsigned shift = unit_random(seed) % 65;
	for (size_t i = 0; i < count; i++)
		values[i] = base + (shift < 64 ? unit_random(seed) >> shift : 0);
}

START_TEST(any_columns_survive_the_round_trip)
{
	uint64_t seed = (uint64_t)_i;
	struct records records = {.capacity = 1 + unit_random(&seed) % 500};
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (unit_random(&seed) % 4)
			fill_randomly(records_column(&records, column), records.capacity, &seed);
	uint64_t *metric;
	ck_assert_int_eq(records_metric(&records, "faults", &metric), 0);
	fill_randomly(metric, records.capacity, &seed);
	records.count = records.capacity;

	struct packed_columns packed = {0};
	Kprof__Batch batch = KPROF__BATCH__INIT;
	struct records back;
	ck_assert_int_eq(packing_pack(&records, &packed, &batch), 0);
	ck_assert_int_eq(packing_unpack(&batch, &back), 0);

	ck_assert_uint_eq(back.count, records.count);
	for (int column = 0; column < COLUMN_COUNT; column++)
		for (size_t row = 0; row < records.count; row++)
			if (records_value(&back, column, row) !=
			    records_value(&records, column, row))
				ck_abort_msg("column %d differs in row %zu", column, row);
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (column != COLUMN_SHAPE)
			ck_assert_int_eq(records_known_equal(&back, column),
					 records_all_equal(&records, column));
	ck_assert_str_eq(back.metrics[0].name, "faults");
	ck_assert_mem_eq(back.metrics[0].values, metric, records.count * sizeof(*metric));
	packing_release(&packed);
	records_release(&back);
	records_release(&records);
}
END_TEST

static int unpack_one(uint32_t count, uint32_t tag, uint32_t width, size_t bytes)
{
	static uint8_t data[64];
	Kprof__Column column = KPROF__COLUMN__INIT;
	column.tag = tag;
	column.width = width;
	column.data = (ProtobufCBinaryData){.len = bytes, .data = data};
	Kprof__Batch batch = KPROF__BATCH__INIT;
	batch.count = count;
	batch.n_columns = 1;
	batch.columns = (Kprof__Column *[]){&column};
	struct records records;
	int rc = packing_unpack(&batch, &records);
	records_release(&records);
	return rc;
}

START_TEST(malformed_columns_are_refused_and_unknown_tags_skipped)
{
	ck_assert_int_eq(unpack_one(4, COLUMN_START, 2, 8), 0);
	ck_assert_int_eq(unpack_one(4, COLUMN_START, 2, 7), -EBADMSG);
	ck_assert_int_eq(unpack_one(4, COLUMN_START, 3, 12), -EBADMSG);
	ck_assert_int_eq(unpack_one(LIMIT_BATCH_RECORDS + 1, COLUMN_START, 0, 0), -E2BIG);
	ck_assert_int_eq(unpack_one(4, 999, 3, 1), 0);
}
END_TEST

START_TEST(a_joined_column_is_known_to_be_equal_only_if_it_is)
{
	uint64_t ones[] = {1, 1}, twos[] = {2, 2};
	const struct records parts[] = {
		{2, .columns[COLUMN_DEVICE] = ones, .uniform_columns = COLUMN_BIT(COLUMN_DEVICE)},
		{2, .columns[COLUMN_DEVICE] = twos, .uniform_columns = COLUMN_BIT(COLUMN_DEVICE)},
		{2, .columns[COLUMN_DEVICE] = (uint64_t[]){1, 2}},
		{.count = 2}};
	struct records joined = {.capacity = 4};
	ck_assert_int_eq(records_append(&joined, &parts[_i / 4]), 0);
	ck_assert_int_eq(records_append(&joined, &parts[_i % 4]), 0);
	ck_assert_int_eq(records_known_equal(&joined, COLUMN_DEVICE),
			 _i / 4 == _i % 4 && _i / 4 != 2);
	records_release(&joined);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_joined_column_is_known_to_be_equal_only_if_it_is, 0, 16);
	tcase_add_loop_test(tests, any_columns_survive_the_round_trip, 0, 50);
	tcase_add_test(tests, malformed_columns_are_refused_and_unknown_tags_skipped);
}
