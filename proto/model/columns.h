/*
 * The table of a record's columns. The codec, trace replies, SQL, kprofctl's fields, import and
 * export follow it. docs/dev/extending.md says how to add a column.
 */
#pragma once

#include <stdint.h>

#include "proto/model/kinds.h"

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

enum column_unit {
	UNIT_NUMBER,
	/* An id of CUPTI's. These count from 1, so a trace file's 0 means that there is none. */
	UNIT_ID,
	UNIT_BYTES,
	UNIT_NS,
};

#define KINDS_TRANSFER (KIND_BIT(KPROF__KIND__KIND_MEMCPY) | KIND_BIT(KPROF__KIND__KIND_MEMSET))
#define KINDS_SIZED (KINDS_TRANSFER | KIND_BIT(KPROF__KIND__KIND_COLLECTIVE))
#define KINDS_ON_STREAM (KINDS_GPU | KIND_BIT(KPROF__KIND__KIND_COLLECTIVE))
#define KINDS_ON_DEVICE (KINDS_ON_STREAM | KIND_BIT(KPROF__KIND__KIND_STEP))
#define KINDS_ON_THREAD (KINDS_HOST | KIND_BIT(KPROF__KIND__KIND_SYNC))
#define KINDS_CORRELATED (KINDS_GPU | KINDS_LAUNCH)

/*
 * A row has these fields:
 *
 *   id         The code names it COLUMN_<id>, SQL_<id> and, in kprofctl, FIELD_<id>.
 *   tag        Its number on the wire and in blocks, which never changes.
 *   name       Its name in control.proto's Record, in SQL and in JSON.
 *   role       BASIC:  each reader treats it in a way of its own.
 *              PLACE:  an optional number that places the record in a stream, thread or range.
 *                      Answers show it as it is, but an import has to work it out.
 *              DETAIL: an optional number that is only carried from the source to the answer.
 *   kinds      The kinds of records that can have it.
 *   guess      How the codec predicts it, which never changes.
 *   unit       How kprofctl prints it.
 *   heading    Its heading in kprofctl's tables. With NULL, only JSON and CSV have it.
 *   trace_key  Its key among an event's args in a Chrome trace, or "" if it has none.
 *
 * Blocks hold the columns in the order of these rows, and a guess may rest on the rows above it. So
 * a new row goes last, with the next tag.
 */
/* clang-format off */
#define RECORD_COLUMNS(ROW) \
	/* A number in the dictionary of names and shapes that goes with the records. */ \
	ROW(SHAPE,        0, shape,       BASIC,  KINDS_ALL,        GUESS_NOTHING,    UNIT_NUMBER, NULL,     "") \
	/* The source's own ordinal of the GPU. */ \
	ROW(DEVICE,       3, device,      BASIC,  KINDS_ON_DEVICE,  GUESS_ZERO,       UNIT_NUMBER, NULL,     "") \
	ROW(STREAM,       4, stream,      PLACE,  KINDS_ON_STREAM,  GUESS_ZERO,       UNIT_NUMBER, "STREAM", "stream") \
	ROW(THREAD,       8, thread,      PLACE,  KINDS_ON_THREAD,  GUESS_ZERO,       UNIT_NUMBER, "THREAD", "") \
	ROW(DURATION,     2, duration_ns, BASIC,  KINDS_ALL,        GUESS_SAME_SHAPE, UNIT_NS,     NULL,     "") \
	/* Nanoseconds since the Unix epoch. */ \
	ROW(START,        1, start_ns,    BASIC,  KINDS_ALL,        GUESS_LANE_END,   UNIT_NS,     NULL,     "") \
	/* A record of the GPU shares it with the call that launched it. */ \
	ROW(CORRELATION,  5, correlation, DETAIL, KINDS_CORRELATED, GUESS_PREVIOUS,   UNIT_ID,     NULL,     "correlation") \
	ROW(BYTES,        6, bytes,       DETAIL, KINDS_SIZED,      GUESS_SAME_SHAPE, UNIT_BYTES,  "BYTES",  "bytes") \
	/* The CUDA graph whose launch ran the record. */ \
	ROW(GRAPH,        7, graph,       DETAIL, KINDS_GPU,        GUESS_ZERO,       UNIT_ID,     "GRAPH",  "graph id") \
	/* How many ranges enclose a range. */ \
	ROW(DEPTH,        9, depth,       PLACE,  KINDS_RANGE,      GUESS_ZERO,       UNIT_NUMBER, "DEPTH",  "kprof depth") \
	/* The time of a range that is in none of its children. */ \
	ROW(SELF,        10, self_ns,     PLACE,  KINDS_RANGE,      GUESS_DURATION,   UNIT_NS,     "SELF",   "") \
	/* The node of its graph which the record ran as. It is the same in every replay. */ \
	ROW(GRAPH_NODE,  11, graph_node,  DETAIL, KINDS_GPU,        GUESS_PREVIOUS,   UNIT_ID,     "NODE",   "graph node id")
/* clang-format on */

/*
 * A ROW macro uses these to skip rows by their role. COLUMN_IF_OPTIONAL(role, code) expands to the
 * code for PLACE and DETAIL, and COLUMN_IF_DETAIL(role, code) for DETAIL alone.
 */
#define COLUMN_IF_OPTIONAL(role, ...) COLUMN_IF_OPTIONAL_##role(__VA_ARGS__)
#define COLUMN_IF_OPTIONAL_BASIC(...)
#define COLUMN_IF_OPTIONAL_PLACE(...) __VA_ARGS__
#define COLUMN_IF_OPTIONAL_DETAIL(...) __VA_ARGS__
#define COLUMN_IF_DETAIL(role, ...) COLUMN_IF_DETAIL_##role(__VA_ARGS__)
#define COLUMN_IF_DETAIL_BASIC(...)
#define COLUMN_IF_DETAIL_PLACE(...)
#define COLUMN_IF_DETAIL_DETAIL(...) __VA_ARGS__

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
	/* Its role is PLACE or DETAIL. */
	bool optional;
	unsigned kinds;
	enum column_guess guess;
	enum column_unit unit;
};

/* This holds the rows by their tags. */
extern const struct record_column record_columns[COLUMN_COUNT];
/* This holds the tags in the order in which a block has the columns. */
extern const enum column column_order[COLUMN_COUNT];

/* Returns whether records of the kind can have a value in the column. */
static inline bool kind_has_column(Kprof__Kind kind, enum column column)
{
	return record_columns[column].kinds & KIND_BIT(kind);
}
