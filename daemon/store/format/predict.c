/* Implements each guess of the table of columns, once for both directions. */
#include "daemon/store/format/predict.h"

#include <string.h>

#include "proto/util/vector.h"

#define LANE_BITS 8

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

/* A start is near the previous end on its stream or thread. Two may share a lane, at some cost. */
SPECIALISED void by_lane(const struct records *records, struct pass pass)
{
	uint64_t ends[1 << LANE_BITS] = {0};
	uint64_t previous_start = 0;
	/* Records come in runs on one lane, whose end stays in a register until the run is over. */
	uint64_t last_place = 0;
	size_t lane = 0;
	uint64_t end = 0;
	for (size_t row = 0, count = records->count; row < count; row++) {
		uint64_t place = records_value(records, COLUMN_STREAM, row) +
				 records_value(records, COLUMN_THREAD, row) * 31 +
				 records_value(records, COLUMN_DEVICE, row) * 1021;
		if (place != last_place) {
			ends[lane] = end;
			lane = place * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LANE_BITS);
			end = ends[lane];
			last_place = place;
		}
		previous_start = convert(pass, row, end ? end : previous_start);
		end = previous_start + records->columns[COLUMN_DURATION][row];
	}
}

SPECIALISED void by_shape(const struct block *block, uint64_t *previous, struct pass pass)
{
	const uint64_t *shapes = block->records.columns[COLUMN_SHAPE];
	memset(previous, 0, block->shape_count * sizeof(*previous));
	for (size_t row = 0, count = block->records.count; row < count; row++)
		previous[shapes[row]] = convert(pass, row, previous[shapes[row]]);
}

SPECIALISED void run(const struct block *block, enum column column, uint64_t *memory,
		     struct pass pass)
{
	const struct records *records = &block->records;
	size_t count = records->count;
	uint64_t previous = 0;
	switch (record_columns[column].guess) {
	case GUESS_NOTHING:
		if (!pass.restoring)
			memcpy(pass.out, pass.in, count * sizeof(*pass.out));
		break;
	case GUESS_LANE_END:
		by_lane(records, pass);
		break;
	case GUESS_SAME_SHAPE:
		by_shape(block, memory, pass);
		break;
	case GUESS_PREVIOUS:
		for (size_t row = 0; row < count; row++)
			previous = convert(pass, row, previous);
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

void predict_subtract(const struct block *block, enum column column, uint64_t *memory,
		      uint64_t *residuals)
{
	subtract(block, column, memory, residuals);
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
