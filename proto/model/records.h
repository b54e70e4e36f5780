/* Traced records, held as columns. Nothing here knows of statistics. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/ingest.pb-c.h"
#include "proto/wire/limits.h"

#define VALUE_UNKNOWN UINT64_MAX

/* These numbers are the tags on the wire and in blocks: append only. */
enum column {
	COLUMN_SHAPE,    /* a number in the dictionary that goes with the records */
	COLUMN_START,    /* nanoseconds since the Unix epoch */
	COLUMN_DURATION, /* nanoseconds */
	COLUMN_DEVICE,   /* the source's own ordinal */
	COLUMN_STREAM,
	COLUMN_CORRELATION, /* shared by GPU work and the call that launched it */
	COLUMN_BYTES,       /* copied or filled */
	COLUMN_GRAPH,
	COLUMN_THREAD,
	COLUMN_DEPTH, /* of a range: 0 is outermost */
	COLUMN_SELF,  /* nanoseconds of a range that are in none of its children */
	COLUMN_COUNT
};

#define KIND_COUNT (KPROF__KIND__KIND_LAUNCH + 1)
#define LOSS_CAUSE_COUNT (KPROF__LOSS_CAUSE__LOSS_INVALID + 1)

/* A batch, and so a block, holds records of one family. */
enum family {
	FAMILY_GPU,
	FAMILY_RANGE,
	FAMILY_LAUNCH,
	FAMILY_COUNT
};

static inline enum family kind_family(Kprof__Kind kind)
{
	if (kind == KPROF__KIND__KIND_RANGE)
		return FAMILY_RANGE;
	return kind == KPROF__KIND__KIND_LAUNCH ? FAMILY_LAUNCH : FAMILY_GPU;
}

const char *kind_name(Kprof__Kind kind);
/* The kind of that name, or -EINVAL. */
int kind_parse(const char *name);

struct metric_column {
	char *name;
	/* The bits of a double each, or VALUE_UNKNOWN. */
	uint64_t *values;
};

/* Owns its columns. Start as {.capacity = N}. */
struct records {
	size_t count;
	size_t capacity;
	/* NULL where no record has a value. */
	uint64_t *columns[COLUMN_COUNT];
	size_t metric_count;
	struct metric_column metrics[LIMIT_BATCH_METRICS];
};

static inline uint64_t records_value(const struct records *records, enum column column, size_t row)
{
	return records->columns[column] ? records->columns[column][row] : VALUE_UNKNOWN;
}

/* Whether a record with these times may be stored. */
static inline bool record_times_valid(uint64_t start_ns, uint64_t duration_ns)
{
	return start_ns <= LIMIT_TIME_NS && duration_ns <= LIMIT_TIME_NS - start_ns;
}

bool records_all_times_valid(const struct records *records);
/* Whether each record's value is below the limit, or else is unknown and may be so. */
bool records_all_below(const struct records *records, enum column column, uint64_t limit,
		       bool may_be_unknown);
/* The bits in which some value differs from the first. */
uint64_t values_varying_bits(const uint64_t *values, size_t count);

/* The column, made if need be with the first `count` values unknown. NULL: out of memory. */
uint64_t *records_column(struct records *records, enum column column);
/* Likewise for a metric. -E2BIG: there are LIMIT_BATCH_METRICS others. */
int records_metric(struct records *records, const char *name, uint64_t **values);
/* Appends all of `from`, for which there must be room. */
int records_append(struct records *records, const struct records *from);
/* Copies one row over another, in every column. */
void records_move_row(struct records *records, size_t to, size_t from);
/* Frees the columns and leaves an empty set of the same capacity. */
void records_release(struct records *records);
