/* A set of records, held as one array for each column. */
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
	/* Each value is the bits of a double, or VALUE_UNKNOWN. */
	uint64_t *values;
};

/* It owns its columns. Start one as {.capacity = N}. */
struct records {
	size_t count;
	size_t capacity;
	/* A column is NULL if no record has a value in it. */
	uint64_t *columns[COLUMN_COUNT];
	/* The columns with a bit here are known to have one value in all rows. Others may too. */
	unsigned uniform_columns;
	size_t metric_count;
	struct metric_column metrics[LIMIT_BATCH_METRICS];
};

static inline uint64_t records_value(const struct records *records, enum column column, size_t row)
{
	return records->columns[column] ? records->columns[column][row] : VALUE_UNKNOWN;
}

/* Returns whether a record with these times may be stored. */
static inline bool record_times_valid(uint64_t start_ns, uint64_t duration_ns)
{
	return start_ns <= LIMIT_TIME_NS && duration_ns <= LIMIT_TIME_NS - start_ns;
}

/* Returns whether record_times_valid holds for every record. */
bool records_all_times_valid(const struct records *records);
/* Returns whether each record's value is below the limit, or is unknown where that is allowed. */
bool records_all_below(const struct records *records, enum column column, uint64_t limit,
		       bool may_be_unknown);
/* Returns the bits in which some value differs from the first. */
uint64_t values_varying_bits(const uint64_t *values, size_t count);
/* Returns whether all records have the same value in a column, or none has any. */
bool records_all_equal(const struct records *records, enum column column);

/* Returns whether records_all_equal is known to hold, without reading the column. */
static inline bool records_known_equal(const struct records *records, enum column column)
{
	return !records->columns[column] || records->uniform_columns & COLUMN_BIT(column);
}

/*
 * Returns a column. If it is missing, it is made with an unknown value for each record. Returns
 * NULL if there is no memory.
 */
uint64_t *records_column(struct records *records, enum column column);
/*
 * Sets *values to a metric's column, which it makes if it is missing. Returns 0, -ENOMEM, or -E2BIG
 * if there are LIMIT_BATCH_METRICS other metrics.
 */
int records_metric(struct records *records, const char *name, uint64_t **values);
/*
 * Appends all of `from`, for which there must be room. Returns 0, -ENOMEM, or -E2BIG if the two
 * have too many metrics between them.
 */
int records_append(struct records *records, const struct records *from);
/* Returns some of the rows. The result borrows them, and must not be released. */
struct records records_slice(const struct records *records, size_t first, size_t count);
/* Copies one row over another, in every column. */
void records_move_row(struct records *records, size_t to, size_t from);
/* Frees the columns and leaves an empty set of the same capacity. */
void records_release(struct records *records);
