/* seed_store block|rollup RECORDS: writes a made-up one on stdout, as its fuzz target takes it. */
#include <string.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/format/rollup.h"
#include "proto/util/array.h"
#include "proto/util/text.h"
#include "tests/fuzz/fuzz.h"

static void fill(uint64_t *values, size_t count, uint64_t step, uint64_t period)
{
	REQUIRE(values);
	for (size_t row = 0; row < count; row++)
		values[row] = row * row % period * step;
}

static void encode_block(const struct block *block, struct buffer *out)
{
	struct codec codec = {0};
	REQUIRE(codec_encode(&codec, block, out) == 0);
	out->length -= CODEC_CHECKSUM_BYTES;
	codec_release(&codec);
}

static void encode_rollup(const struct block *block, struct buffer *out)
{
	struct rollup rollup = ROLLUP_EMPTY;
	for (size_t row = 0; row < block->records.count; row++)
		REQUIRE(rollup_add_row(&rollup, &block->records, row) == 0);
	REQUIRE(rollup_encode(&rollup, 0, out) == 0);
	out->length -= sizeof(uint32_t);
	rollup_release(&rollup);
}

int main(int argc, char **argv)
{
	uint64_t count;
	REQUIRE(argc == 3 && text_parse_unsigned(argv[2], BLOCK_MAX_RECORDS, &count) == 0 && count);
	struct block_name names[] = {{7, KPROF__KIND__KIND_KERNEL}, {9, KPROF__KIND__KIND_MEMCPY}};
	struct block_shape shapes[] = {{0, {{4, 1, 1}, {128, 1, 1}, 32, 0, 0}}, {1, shape_none}};
	struct block block = {.records.capacity = count,
			      .name_count = ARRAY_LENGTH(names),
			      .names = names,
			      .shape_count = ARRAY_LENGTH(shapes),
			      .shapes = shapes};

	uint64_t *metric;
	REQUIRE(records_metric(&block.records, "cycles", &metric) == 0);
	fill(metric, count, 1000, 7);
	fill(records_column(&block.records, COLUMN_SHAPE), count, 1, ARRAY_LENGTH(shapes));
	for (int column = COLUMN_START; column < COLUMN_COUNT; column++)
		fill(records_column(&block.records, column), count, UINT64_C(1) << 3 * column, 11);
	block.records.count = count;

	struct buffer out = {0};
	(strcmp(argv[1], "block") == 0 ? encode_block : encode_rollup)(&block, &out);
	REQUIRE(fwrite(out.data, out.length, 1, stdout) == 1);
	buffer_release(&out);
	records_release(&block.records);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
