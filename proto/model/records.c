/* Allocates, checks and copies the columns of a set of records. */
#include "proto/model/records.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/vector.h"

static VECTORIZED bool all_times_valid(const uint64_t *starts_ns, const uint64_t *durations_ns,
				       size_t count)
{
	uint64_t invalid = 0;
	for (size_t row = 0; row < count; row++)
		invalid |= (starts_ns[row] > LIMIT_TIME_NS) |
			   (durations_ns[row] > LIMIT_TIME_NS - starts_ns[row]);
	return !invalid;
}

bool records_all_times_valid(const struct records *records)
{
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	return starts_ns && durations_ns ? all_times_valid(starts_ns, durations_ns, records->count)
					 : records->count == 0;
}

static VECTORIZED bool all_below(const uint64_t *values, size_t count, uint64_t shift,
				 uint64_t limit)
{
	uint64_t over = 0;
	for (size_t row = 0; row < count; row++)
		over |= values[row] + shift >= limit + shift;
	return !over;
}

bool records_all_below(const struct records *records, enum column column, uint64_t limit,
		       bool may_be_unknown)
{
	if (!records->columns[column])
		return may_be_unknown || records->count == 0;
	/* Adding 1 makes an unknown value the smallest. */
	return all_below(records->columns[column], records->count, may_be_unknown, limit);
}

static VECTORIZED uint64_t varying_bits_of(const uint64_t *values, size_t count)
{
	uint64_t bits = 0;
	for (size_t i = 1; i < count; i++)
		bits |= values[i] ^ values[0];
	return bits;
}

uint64_t values_varying_bits(const uint64_t *values, size_t count)
{
	return varying_bits_of(values, count);
}

bool records_all_equal(const struct records *records, enum column column)
{
	return records_known_equal(records, column) ||
	       !varying_bits_of(records->columns[column], records->count);
}

static void set_unknown(uint64_t *values, size_t count)
{
	memset(values, 0xff, count * sizeof(*values));
}

static uint64_t *new_column(const struct records *records)
{
	uint64_t *values = reallocarray(NULL, records->capacity + 1, sizeof(*values));
	if (values)
		set_unknown(values, records->count);
	return values;
}

uint64_t *records_column(struct records *records, enum column column)
{
	if (!records->columns[column])
		records->columns[column] = new_column(records);
	return records->columns[column];
}

static uint64_t *find_metric(const struct records *records, const char *name)
{
	for (size_t i = 0; i < records->metric_count; i++)
		if (strcmp(records->metrics[i].name, name) == 0)
			return records->metrics[i].values;
	return NULL;
}

int records_metric(struct records *records, const char *name, uint64_t **values)
{
	*values = find_metric(records, name);
	if (*values)
		return 0;
	if (records->metric_count == LIMIT_BATCH_METRICS)
		return -E2BIG;

	struct metric_column metric = {.name = strdup(name), .values = new_column(records)};
	if (!metric.name || !metric.values) {
		free(metric.name);
		free(metric.values);
		return -ENOMEM;
	}
	records->metrics[records->metric_count++] = metric;
	*values = metric.values;
	return 0;
}

static void copy_or_set_unknown(uint64_t *to, const uint64_t *from, size_t count)
{
	if (from)
		memcpy(to, from, count * sizeof(*to));
	else
		set_unknown(to, count);
}

static int add_columns_of(struct records *records, const struct records *from)
{
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (from->columns[column] && !records_column(records, column))
			return -ENOMEM;
	int rc = 0;
	uint64_t *values;
	for (size_t i = 0; rc == 0 && i < from->metric_count; i++)
		rc = records_metric(records, from->metrics[i].name, &values);
	return rc;
}

static unsigned uniform_when_joined(const struct records *a, const struct records *b)
{
	if (!a->count || !b->count)
		return a->count ? a->uniform_columns : b->uniform_columns;
	unsigned columns = a->uniform_columns & b->uniform_columns;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (records_value(a, column, 0) != records_value(b, column, 0))
			columns &= ~COLUMN_BIT(column);
	return columns;
}

int records_append(struct records *records, const struct records *from)
{
	assert(records->count + from->count <= records->capacity);
	int rc = add_columns_of(records, from);
	if (rc < 0)
		return rc;

	records->uniform_columns = uniform_when_joined(records, from);
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (records->columns[column])
			copy_or_set_unknown(records->columns[column] + records->count,
					    from->columns[column], from->count);
	for (size_t i = 0; i < records->metric_count; i++)
		copy_or_set_unknown(records->metrics[i].values + records->count,
				    find_metric(from, records->metrics[i].name), from->count);
	records->count += from->count;
	return 0;
}

struct records records_slice(const struct records *records, size_t first, size_t count)
{
	struct records slice = *records;
	slice.count = slice.capacity = count;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (slice.columns[column])
			slice.columns[column] += first;
	for (size_t i = 0; i < slice.metric_count; i++)
		slice.metrics[i].values += first;
	return slice;
}

void records_move_row(struct records *records, size_t to, size_t from)
{
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (records->columns[column])
			records->columns[column][to] = records->columns[column][from];
	for (size_t i = 0; i < records->metric_count; i++)
		records->metrics[i].values[to] = records->metrics[i].values[from];
}

void records_release(struct records *records)
{
	for (int column = 0; column < COLUMN_COUNT; column++)
		free(records->columns[column]);
	for (size_t i = 0; i < records->metric_count; i++) {
		free(records->metrics[i].name);
		free(records->metrics[i].values);
	}
	*records = (struct records){.capacity = records->capacity};
}
