/* Checks what the decoders accepted, and aborts so that the fuzzer keeps the input. */
#include "tests/fuzz/checks.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

static void require_sound(const struct block *block)
{
	const struct records *records = &block->records;
	for (size_t i = 0; i < block->shape_count; i++)
		REQUIRE(block->shapes[i].name < block->name_count);
	for (size_t i = 0; i < block->name_count; i++)
		REQUIRE(kind_is_known(block->names[i].kind));
	for (size_t row = 0; row < records->count; row++) {
		REQUIRE(records_value(records, COLUMN_SHAPE, row) < block->shape_count);
		REQUIRE(record_times_valid(records_value(records, COLUMN_START, row),
					   records_value(records, COLUMN_DURATION, row)));
	}
}

static void require_equal_records(const struct records *a, const struct records *b)
{
	REQUIRE(a->count == b->count && a->metric_count == b->metric_count);
	for (int column = 0; column < COLUMN_COUNT; column++)
		for (size_t row = 0; row < a->count; row++)
			REQUIRE(records_value(a, column, row) == records_value(b, column, row));
	for (size_t i = 0; i < a->metric_count; i++) {
		REQUIRE(strcmp(a->metrics[i].name, b->metrics[i].name) == 0);
		REQUIRE(memcmp(a->metrics[i].values, b->metrics[i].values,
			       a->count * sizeof(uint64_t)) == 0);
	}
}

static void require_equal(const struct block *a, const struct block *b)
{
	REQUIRE(a->name_count == b->name_count && a->shape_count == b->shape_count);
	for (size_t i = 0; i < a->name_count; i++)
		REQUIRE(a->names[i].id == b->names[i].id && a->names[i].kind == b->names[i].kind);
	REQUIRE(memcmp(a->shapes, b->shapes, a->shape_count * sizeof(*a->shapes)) == 0);
	require_equal_records(&a->records, &b->records);
}

static void require_answerable(const struct stats *stats)
{
	uint64_t previous_ns = stats->min_ns;
	for (size_t i = 0; i < STATS_PERCENTILE_COUNT; i++) {
		uint64_t percentile_ns = stats_percentile_ns(stats, stats_percentiles[i]);
		REQUIRE(previous_ns <= percentile_ns && percentile_ns <= stats->max_ns);
		previous_ns = percentile_ns;
	}
	for (unsigned i = 0; i < stats->histogram.length; i++)
		REQUIRE(stats->histogram.counts[i] <= stats->count);
	REQUIRE(stats_average_ns(stats) <= stats->total_ns);
	REQUIRE(stats_stddev_ns(stats) <= stats->max_ns - stats->min_ns);

	Kprof__Statistics *message = stats_to_message(stats);
	struct stats received;
	REQUIRE(message && stats_from_message(message, &received) == 0);
	REQUIRE(received.count == stats->count && received.total_ns == stats->total_ns);
	stats_release(&received);
	kprof__statistics__free_unpacked(message, NULL);
}

void check_rollup(const struct rollup *rollup)
{
	const struct extent *extent = &rollup->extent;
	REQUIRE(extent->first_ns <= extent->last_ns && extent->last_ns <= extent->end_ns);
	require_answerable(&rollup->stats);

	struct buffer stored = {0};
	struct buffer stored_again = {0};
	struct rollup again;
	REQUIRE(rollup_encode(rollup, 0, &stored) == 0);
	struct cursor in = {.data = stored.data, .remaining = stored.length};
	REQUIRE(rollup_decode(in, 0, &again) == 0 && rollup_encode(&again, 0, &stored_again) == 0);
	REQUIRE(stored.length == stored_again.length &&
		memcmp(stored.data, stored_again.data, stored.length) == 0);

	REQUIRE(rollup_merge(&again, rollup) == 0 && again.stats.count / 2 == rollup->stats.count);
	require_answerable(&again.stats);
	rollup_release(&again);
	buffer_release(&stored);
	buffer_release(&stored_again);
}

void check_block(const struct block *block)
{
	/* Kept from one input to the next, as the store keeps its own. */
	static struct codec codec;
	require_sound(block);
	struct buffer stored = {0};
	struct block again;
	REQUIRE(codec_encode(&codec, block, &stored) == 0);
	struct cursor in = {.data = stored.data, .remaining = stored.length};
	REQUIRE(codec_decode(&codec, in, &again) == 0);
	require_equal(block, &again);
	block_release(&again);
	buffer_release(&stored);

	struct rollup rollup = ROLLUP_EMPTY;
	for (size_t row = 0; row < block->records.count; row++)
		REQUIRE(rollup_add_row(&rollup, &block->records, row) == 0);
	check_rollup(&rollup);
	rollup_release(&rollup);
}
