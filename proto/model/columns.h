/*
 * The table of a record's columns. The codec, SQL, the daemon's trace replies and kprofctl's fields
 * follow it. docs/dev/extending.md says how to add a column.
 */
#pragma once

#include <stdint.h>

/* Every value is an unsigned 64-bit number, and this one means that it is not known. */
#define VALUE_UNKNOWN UINT64_MAX

/* What the codec guesses that a value is. It stores only the difference from the guess. */
enum column_guess {
	/* The value is stored as it is. */
	GUESS_NOTHING,
	GUESS_ZERO,
	/* The value of the record before. */
	GUESS_PREVIOUS,
	/* The value of the last record with the same name and shape. */
	GUESS_SAME_SHAPE,
	/* The end of the last record on the same stream or thread. */
	GUESS_LANE_END,
	/* The record's own duration. */
	GUESS_DURATION,
};

/*
 * A row has these fields:
 *
 *   id     COLUMN_<id> names the column in the code.
 *   tag    Its number on the wire and in blocks, which never changes.
 *   name   Its name in control.proto's Record, in SQL and in JSON.
 *   guess  How the codec predicts it, which never changes either.
 *
 * Blocks hold the columns in the order of these rows, and a guess may rest on the rows above it. So
 * a new row goes last, with the next tag.
 */
/* clang-format off */
#define RECORD_COLUMNS(ROW) \
	/* A number in the dictionary of names and shapes that goes with the records. */ \
	ROW(SHAPE,        0, shape,       GUESS_NOTHING) \
	/* The source's own ordinal of the GPU. */ \
	ROW(DEVICE,       3, device,      GUESS_ZERO) \
	ROW(STREAM,       4, stream,      GUESS_ZERO) \
	ROW(THREAD,       8, thread,      GUESS_ZERO) \
	ROW(DURATION,     2, duration_ns, GUESS_SAME_SHAPE) \
	/* Nanoseconds since the Unix epoch. */ \
	ROW(START,        1, start_ns,    GUESS_LANE_END) \
	/* A record of the GPU shares it with the call that launched it. */ \
	ROW(CORRELATION,  5, correlation, GUESS_PREVIOUS) \
	/* The size of a copy or a memset. */ \
	ROW(BYTES,        6, bytes,       GUESS_SAME_SHAPE) \
	/* The CUDA graph whose launch ran the record. */ \
	ROW(GRAPH,        7, graph,       GUESS_ZERO) \
	/* How many ranges enclose a range. */ \
	ROW(DEPTH,        9, depth,       GUESS_ZERO) \
	/* The time of a range that is in none of its children. */ \
	ROW(SELF,        10, self_ns,     GUESS_DURATION)
/* clang-format on */

#define COLUMN_TAG(id, tag, ...) COLUMN_##id = (tag),
enum column {
	RECORD_COLUMNS(COLUMN_TAG)
};

#define COLUMN_POSITION(id, ...) COLUMN_POSITION_##id,
enum {
	RECORD_COLUMNS(COLUMN_POSITION) COLUMN_ROW_COUNT
};
#define COLUMN_COUNT ((int)COLUMN_ROW_COUNT)

/* A set of columns is an unsigned number with this bit for each. */
#define COLUMN_BIT(column) (1U << (column))

struct record_column {
	const char *name;
	enum column_guess guess;
};

/* The rows, by tag. */
extern const struct record_column record_columns[COLUMN_COUNT];
/* The tags, in the order in which a block holds the columns. */
extern const enum column column_order[COLUMN_COUNT];
