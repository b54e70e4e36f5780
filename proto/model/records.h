/* Traced records, held as columns. Nothing here knows of statistics. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/model/columns.h"
#include "proto/model/kinds.h"
#include "proto/model/limits.h"

#define LOSS_CAUSE_COUNT (KPROF__LOSS_CAUSE__LOSS_INVALID + 1)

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
