/* Seeded properties of the two stored formats. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/format/rollup.h"
#include "tests/unit/unit.h"

#define SEEDS 60

/* Constant, slowly rising, with gaps, or of any width. */
static void fill_column(uint64_t *values, size_t count, uint64_t *seed)
{
	uint64_t style = unit_random(seed) % 4;
	uint64_t value = unit_random(seed) >> unit_random(seed) % 64;
	for (size_t row = 0; row < count; row++) {
		uint64_t noise = unit_random(seed);
		value = style == 0   ? value
			: style == 3 ? noise >> noise % 64
				     : value + noise % 1000;
		values[row] = style == 2 && noise % 5 == 0 ? VALUE_UNKNOWN : value;
	}
}

static void fill_dictionaries(struct block *block, uint64_t *seed)
{
	block->shape_count = 1 + unit_random(seed) % block->records.count;
	block->name_count = 1 + unit_random(seed) % block->shape_count;
	block->names = calloc(block->name_count, sizeof(*block->names));
	block->shapes = calloc(block->shape_count, sizeof(*block->shapes));
	ck_assert(block->names && block->shapes);
	for (size_t i = 0; i < block->name_count; i++) {
		block->names[i].id = (int64_t)(unit_random(seed) >> 1);
		block->names[i].kind = (Kprof__Kind)(unit_random(seed) % 3);
	}
	for (size_t i = 0; i < block->shape_count; i++) {
		uint32_t fields[sizeof(struct shape) / sizeof(uint32_t)];
		for (size_t field = 0; field < sizeof(fields) / sizeof(*fields); field++)
			fields[field] =
				unit_random(seed) % 3 ? (uint32_t)unit_random(seed) : SHAPE_UNKNOWN;
		block->shapes[i].name = (uint32_t)(unit_random(seed) % block->name_count);
		memcpy(&block->shapes[i].shape, fields, sizeof(fields));
	}
}

static struct block random_block(uint64_t seed, size_t most)
{
	size_t count =
		seed % 10 == 0 ? most : 1 + unit_random(&seed) % (1 + (most - 1) / (1 + seed % 64));
	struct block block = {.records = {.count = count, .capacity = count}};
	struct records *records = &block.records;
	fill_dictionaries(&block, &seed);
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (column <= COLUMN_DURATION || unit_random(&seed) % 3)
			fill_column(records_column(records, column), count, &seed);
	for (size_t row = 0; row < count; row++) {
		records->columns[COLUMN_SHAPE][row] %= block.shape_count;
		records->columns[COLUMN_START][row] %= LIMIT_TIME_NS / 2;
		records->columns[COLUMN_DURATION][row] %= LIMIT_TIME_NS / 2;
	}
	for (uint64_t i = unit_random(&seed) % 3; i > 0; i--) {
		uint64_t *values;
		ck_assert_int_eq(records_metric(records, i == 1 ? "cycles" : "faults", &values), 0);
		fill_column(values, count, &seed);
	}
	return block;
}

static void check_blocks_equal(const struct block *a, const struct block *b)
{
	size_t bytes = a->records.count * sizeof(uint64_t);
	ck_assert(a->records.count == b->records.count &&
		  a->records.metric_count == b->records.metric_count);
	ck_assert(a->name_count == b->name_count && a->shape_count == b->shape_count);
	ck_assert(memcmp(a->shapes, b->shapes, a->shape_count * sizeof(*a->shapes)) == 0);
	size_t same_names = 0;
	for (size_t i = 0; i < a->name_count; i++)
		same_names +=
			a->names[i].id == b->names[i].id && a->names[i].kind == b->names[i].kind;
	ck_assert_uint_eq(same_names, a->name_count);
	for (int column = 0; column < COLUMN_COUNT; column++) {
		const uint64_t *left = a->records.columns[column];
		const uint64_t *right = b->records.columns[column];
		ck_assert(left && right ? memcmp(left, right, bytes) == 0 : left == right);
	}
	for (size_t i = 0; i < a->records.metric_count; i++) {
		ck_assert_str_eq(a->records.metrics[i].name, b->records.metrics[i].name);
		ck_assert(memcmp(a->records.metrics[i].values, b->records.metrics[i].values,
				 bytes) == 0);
	}
}

static void keep_only(struct block *block, unsigned wanted)
{
	struct records *records = &block->records;
	if (wanted & COLUMN_BIT(COLUMN_START))
		wanted |= CODEC_TIMES;
	if (wanted & COLUMN_BIT(COLUMN_SELF) && records->columns[COLUMN_SELF])
		wanted |= COLUMN_BIT(COLUMN_DURATION);
	if (wanted & COLUMN_BIT(COLUMN_DURATION) ||
	    (wanted & COLUMN_BIT(COLUMN_BYTES) && records->columns[COLUMN_BYTES]))
		wanted |= COLUMN_BIT(COLUMN_SHAPE);
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (!(wanted & COLUMN_BIT(column))) {
			free(records->columns[column]);
			records->columns[column] = NULL;
		}
	}
	while (!(wanted & CODEC_METRICS) && records->metric_count) {
		free(records->metrics[--records->metric_count].name);
		free(records->metrics[records->metric_count].values);
	}
	for (size_t i = 0; !(wanted & CODEC_SHAPE_FIELDS) && i < block->shape_count; i++)
		block->shapes[i].shape = (struct shape){0};
}

START_TEST(a_block_comes_back_as_it_was_less_the_unwanted_columns)
{
	struct codec codec = {0};
	struct buffer encoded = {0};
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct block block = random_block(seed, BLOCK_MAX_RECORDS);
		struct block decoded;
		ck_assert_int_eq(codec_encode(&codec, &block, &encoded), 0);
		uint64_t choice = seed;
		codec.unwanted_columns = seed % 3 ? (unsigned)unit_random(&choice) : 0;
		keep_only(&block, ~codec.unwanted_columns);
		ck_assert_int_eq(codec_decode(&codec,
					      (struct cursor){encoded.data, encoded.length, false},
					      &decoded),
				 0);
		check_blocks_equal(&block, &decoded);
		block_release(&block);
		block_release(&decoded);
	}
	buffer_release(&encoded);
	codec_release(&codec);
}
END_TEST

START_TEST(knowing_that_a_column_has_one_value_changes_no_byte)
{
	struct codec codec = {0};
	struct buffer plain = {0}, fast = {0};
	unsigned seen = 0;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct block block = random_block(seed, 300);
		ck_assert_int_eq(codec_encode(&codec, &block, &plain), 0);
		for (int column = 0; column < COLUMN_COUNT; column++)
			if (block.records.columns[column] &&
			    records_all_equal(&block.records, column))
				seen |= block.records.uniform_columns |= COLUMN_BIT(column);
		ck_assert_int_eq(codec_encode(&codec, &block, &fast), 0);
		ck_assert_uint_eq(fast.length, plain.length);
		ck_assert_mem_eq(fast.data, plain.data, plain.length);
		block_release(&block);
	}
	ck_assert_uint_eq(seen, COLUMN_BIT(COLUMN_COUNT) - 1);
	buffer_release(&plain);
	buffer_release(&fast);
	codec_release(&codec);
}
END_TEST

START_TEST(varints_read_together_are_those_read_one_by_one)
{
	for (uint64_t seed = 0; seed < 2000; seed++) {
		uint64_t state = seed;
		uint8_t bytes[200];
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)(unit_random(&state) % 128 +
					     128 * (unit_random(&state) % 16 < seed % 16));
		struct cursor together = {bytes, unit_random(&state) % sizeof(bytes), false};
		struct cursor singly = together;
		uint64_t values[100];
		size_t count = unit_random(&state) % 100;
		cursor_varints(&together, count, values);
		size_t same = 0;
		for (size_t i = 0; i < count; i++)
			same += values[i] == cursor_varint(&singly);
		ck_assert(same == count && together.data == singly.data &&
			  together.remaining == singly.remaining &&
			  together.failed == singly.failed);
	}
}
END_TEST

START_TEST(any_changed_bit_and_any_cut_in_a_block_is_noticed)
{
	struct codec codec = {0};
	struct buffer encoded = {0};
	struct block block = random_block(10, 20);
	ck_assert_int_eq(codec_encode(&codec, &block, &encoded), 0);
	for (size_t i = 0; i < encoded.length; i++) {
		block_release(&block);
		ck_assert_int_eq(
			codec_decode(&codec, (struct cursor){encoded.data, i, false}, &block),
			-EBADMSG);
		block_release(&block);
		encoded.data[i] ^= 1U << i % 8;
		ck_assert_int_eq(codec_decode(&codec,
					      (struct cursor){encoded.data, encoded.length, false},
					      &block),
				 -EBADMSG);
		encoded.data[i] ^= 1U << i % 8;
	}
	block_release(&block);
	buffer_release(&encoded);
	codec_release(&codec);
}
END_TEST

static void merge_through_storage(struct rollup *into, struct rollup *part)
{
	struct buffer encoded = {0};
	struct rollup decoded;
	ck_assert_int_eq(rollup_encode(part, 0, &encoded), 0);
	ck_assert_int_eq(
		rollup_decode((struct cursor){encoded.data, encoded.length, false}, 0, &decoded),
		0);
	ck_assert_int_eq(rollup_merge(into, &decoded), 0);
	rollup_release(&decoded);
	rollup_release(part);
	buffer_release(&encoded);
}

static void check_rollups_equal(const struct rollup *left, const struct rollup *right)
{
	const struct stats *a = &left->stats;
	const struct stats *b = &right->stats;
	ck_assert(memcmp(&left->extent, &right->extent, sizeof(left->extent)) == 0);
	ck_assert(a->count == b->count && a->total_ns == b->total_ns && a->min_ns == b->min_ns &&
		  a->max_ns == b->max_ns);
	ck_assert(a->self_count == b->self_count && a->self_ns == b->self_ns &&
		  a->bytes_count == b->bytes_count && a->bytes == b->bytes);
	ck_assert(fabs(a->m2 - b->m2) <= 1e-6 * a->m2);
	ck_assert_uint_eq(a->metric_count, b->metric_count);
	for (unsigned percent = 1; percent <= 100; percent++)
		ck_assert_uint_eq(stats_percentile_ns(a, percent), stats_percentile_ns(b, percent));
}

START_TEST(any_split_of_records_is_stored_and_merged_to_the_same_statistics)
{
	for (uint64_t round = 0, seed = 1; round < SEEDS; round++) {
		struct block block = random_block(round, 3000);
		struct rollup whole = ROLLUP_EMPTY;
		struct rollup parts[5] = {ROLLUP_EMPTY, ROLLUP_EMPTY, ROLLUP_EMPTY, ROLLUP_EMPTY,
					  ROLLUP_EMPTY};
		int rc = 0;
		for (size_t row = 0; row < block.records.count; row++) {
			block.records.columns[COLUMN_DURATION][row] %= UINT64_C(1) << 40;
			rc |= rollup_add_row(&whole, &block.records, row);
			rc |= rollup_add_row(&parts[unit_random(&seed) % 5], &block.records, row);
		}
		ck_assert_int_eq(rc, 0);
		struct rollup merged = ROLLUP_EMPTY;
		for (size_t i = 0; i < 5; i++)
			if (parts[i].stats.count)
				merge_through_storage(&merged, &parts[i]);
		check_rollups_equal(&whole, &merged);
		rollup_release(&whole);
		rollup_release(&merged);
		block_release(&block);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_block_comes_back_as_it_was_less_the_unwanted_columns);
	tcase_add_test(tests, knowing_that_a_column_has_one_value_changes_no_byte);
	tcase_add_test(tests, varints_read_together_are_those_read_one_by_one);
	tcase_add_test(tests, any_changed_bit_and_any_cut_in_a_block_is_noticed);
	tcase_add_test(tests, any_split_of_records_is_stored_and_merged_to_the_same_statistics);
}
