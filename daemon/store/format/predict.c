/* Implements each guess of the table of columns, once for both directions. */
#include "daemon/store/format/predict.h"

#include <string.h>
#include <sys/param.h>

#include "proto/util/vector.h"

#define LANE_BITS 8
#define PLACES_AT_ONCE 256

/* One pass over a column, in either direction, so that the two cannot drift apart. */
struct pass {
	const uint64_t *in;
	uint64_t *out;
	bool restoring;
};

#define SPECIALISED static inline __attribute__((always_inline))

/* Converts one row, and returns its true value. */
SPECIALISED uint64_t convert(struct pass pass, size_t row, uint64_t guess)
{
	uint64_t value = pass.in[row];
	if (pass.restoring)
		return pass.out[row] = guess + ((value >> 1) ^ -(value & 1));
	uint64_t difference = value - guess;
	pass.out[row] = (difference << 1) ^ -(difference >> 63);
	return value;
}

/* Gives each of `count` rows from `first` on a number for its stream, thread and device. */
SPECIALISED void find_places(const struct records *records, size_t first, size_t count,
			     uint64_t *restrict places)
{
	static const struct {
		enum column column;
		uint64_t weight;
	} parts[] = {{COLUMN_STREAM, 1}, {COLUMN_THREAD, 31}, {COLUMN_DEVICE, 1021}};
	uint64_t of_all = 0;
#pragma GCC unroll 3
	for (size_t part = 0; part < 3; part++)
		if (records_known_equal(records, parts[part].column))
			of_all +=
				records_value(records, parts[part].column, 0) * parts[part].weight;
	for (size_t i = 0; i < count; i++)
		places[i] = of_all;
#pragma GCC unroll 3
	for (size_t part = 0; part < 3; part++) {
		if (records_known_equal(records, parts[part].column))
			continue;
		const uint64_t *values = &records->columns[parts[part].column][first];
		for (size_t i = 0; i < count; i++)
			places[i] += values[i] * parts[part].weight;
	}
}

/* A start is near the previous end on its stream or thread. Two may share a lane, at some cost. */
SPECIALISED void by_lane(const struct records *records, struct pass pass)
{
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	uint64_t ends[1 << LANE_BITS] = {0};
	uint64_t previous_start = 0;
	/* Records come in runs on one lane, whose end stays in a register until the run is over. */
	uint64_t last_place = 0;
	size_t lane = 0;
	uint64_t end = 0;
	for (size_t first = 0; first < records->count; first += PLACES_AT_ONCE) {
		uint64_t places[PLACES_AT_ONCE];
		size_t count = MIN(records->count - first, PLACES_AT_ONCE);
		find_places(records, first, count, places);
		for (size_t i = 0; i < count; i++) {
			if (places[i] != last_place) {
				ends[lane] = end;
				last_place = places[i];
				lane = last_place * UINT64_C(0x9e3779b97f4a7c15) >>
				       (64 - LANE_BITS);
				end = ends[lane];
			}
			previous_start = convert(pass, first + i, end ? end : previous_start);
			end = previous_start + durations_ns[first + i];
		}
	}
}

SPECIALISED void by_shape(const struct block *block, uint64_t *previous, struct pass pass)
{
	const uint64_t *shapes = block->records.columns[COLUMN_SHAPE];
	memset(previous, 0, block->shape_count * sizeof(*previous));
	size_t count = block->records.count;
	size_t row = 0;
	/* Some processors make each load wait for the addresses of all stores before it. */
	for (; row + 4 <= count; row += 4) {
		uint64_t ahead[4] = {shapes[row], shapes[row + 1], shapes[row + 2],
				     shapes[row + 3]};
#pragma GCC unroll 4
		for (size_t i = 0; i < 4; i++)
			previous[ahead[i]] = convert(pass, row + i, previous[ahead[i]]);
	}
	for (; row < count; row++)
		previous[shapes[row]] = convert(pass, row, previous[shapes[row]]);
}

SPECIALISED void by_previous(size_t count, struct pass pass)
{
	uint64_t previous = convert(pass, 0, 0);
	/* Where the true values are at hand, no row has to wait for the one before. */
	for (size_t row = 1; row < count; row++)
		previous = convert(pass, row, pass.restoring ? previous : pass.in[row - 1]);
}

SPECIALISED void run(const struct block *block, enum column column, uint64_t *memory,
		     struct pass pass)
{
	const struct records *records = &block->records;
	size_t count = records->count;
	switch (record_columns[column].guess) {
	case GUESS_NOTHING:
		break;
	case GUESS_LANE_END:
		by_lane(records, pass);
		break;
	case GUESS_SAME_SHAPE:
		by_shape(block, memory, pass);
		break;
	case GUESS_PREVIOUS:
		by_previous(count, pass);
		break;
	case GUESS_DURATION:
		for (size_t row = 0; row < count; row++)
			convert(pass, row, records->columns[COLUMN_DURATION][row]);
		break;
	case GUESS_ZERO:
		for (size_t row = 0; row < count; row++)
			convert(pass, row, 0);
	}
}

static VECTORIZED void subtract(const struct block *block, enum column column, uint64_t *memory,
				uint64_t *residuals)
{
	run(block, column, memory, (struct pass){block->records.columns[column], residuals, false});
}

static VECTORIZED void restore(struct block *block, enum column column, uint64_t *memory)
{
	uint64_t *values = block->records.columns[column];
	run(block, column, memory, (struct pass){values, values, true});
}

const uint64_t *predict_subtract(const struct block *block, enum column column, uint64_t *memory,
				 uint64_t *residuals)
{
	if (record_columns[column].guess == GUESS_NOTHING)
		return block->records.columns[column];
	subtract(block, column, memory, residuals);
	return residuals;
}

unsigned predict_inputs(enum column column)
{
	switch (record_columns[column].guess) {
	case GUESS_LANE_END:
		return COLUMN_BIT(COLUMN_STREAM) | COLUMN_BIT(COLUMN_THREAD) |
		       COLUMN_BIT(COLUMN_DEVICE) | COLUMN_BIT(COLUMN_DURATION);
	case GUESS_SAME_SHAPE:
		return COLUMN_BIT(COLUMN_SHAPE);
	case GUESS_DURATION:
		return COLUMN_BIT(COLUMN_DURATION);
	case GUESS_NOTHING:
	case GUESS_ZERO:
	case GUESS_PREVIOUS:
		break;
	}
	return 0;
}

void predict_restore(struct block *block, enum column column, uint64_t *memory)
{
	restore(block, column, memory);
}
