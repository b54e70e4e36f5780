/*
 * Packs each column as its least value and, for each record, the offset from that in 0, 1, 2, 4 or
 * 8 bytes. A column in which nothing is known is left out.
 */
#include "proto/wire/packing.h"

#include <errno.h>
#include <string.h>

#include "proto/util/vector.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "columns are copied as they lie");

static uint32_t width_of(uint64_t range)
{
	if (range > UINT32_MAX)
		return 8;
	if (range > UINT16_MAX)
		return 4;
	if (range > UINT8_MAX)
		return 2;
	return range ? 1 : 0;
}

/* Values compare as signed, so that an unknown one (-1) lies next to small ones. */
static VECTORIZED void choose_width(const uint64_t *values, size_t count, Kprof__Column *column)
{
	int64_t low = (int64_t)values[0];
	int64_t high = low;
	for (size_t i = 1; i < count; i++) {
		int64_t value = (int64_t)values[i];
		low = value < low ? value : low;
		high = value > high ? value : high;
	}
	column->origin = (uint64_t)low;
	column->width = width_of((uint64_t)high - (uint64_t)low);
}

/* With a constant width, inlining turns the memcpy into one store or load. */
static inline __attribute__((always_inline)) void
narrow(const uint64_t *values, size_t count, uint64_t origin, size_t width, uint8_t *out)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = values[i] - origin;
		memcpy(out + i * width, &offset, width);
	}
}

/* The compiler vectorizes a load only if it has the type of its width. */
static inline __attribute__((always_inline)) uint64_t load(const uint8_t *data, size_t width)
{
	if (width == 1)
		return *data;
	if (width == 2) {
		uint16_t value;
		memcpy(&value, data, sizeof(value));
		return value;
	}
	if (width == 4) {
		uint32_t value;
		memcpy(&value, data, sizeof(value));
		return value;
	}
	uint64_t value;
	memcpy(&value, data, sizeof(value));
	return value;
}

static inline __attribute__((always_inline)) void widen(const uint8_t *restrict data, size_t count,
							uint64_t origin, size_t width,
							uint64_t *restrict out)
{
	for (size_t i = 0; i < count; i++)
		out[i] = origin + (width ? load(data + i * width, width) : 0);
}

static VECTORIZED void pack_column(const uint64_t *values, size_t count, uint32_t tag,
				   struct buffer *data, Kprof__Column *column)
{
	kprof__column__init(column);
	column->tag = tag;
	choose_width(values, count, column);
	uint8_t *out = data->data + data->length;
	if (column->width == 1)
		narrow(values, count, column->origin, 1, out);
	else if (column->width == 2)
		narrow(values, count, column->origin, 2, out);
	else if (column->width == 4)
		narrow(values, count, column->origin, 4, out);
	else if (column->width == 8)
		narrow(values, count, column->origin, 8, out);
	column->data = (ProtobufCBinaryData){.data = out, .len = count * column->width};
	data->length += column->data.len;
}

int packing_pack(const struct records *records, struct packed_columns *packed, Kprof__Batch *batch)
{
	size_t count = records->count;
	batch->count = (uint32_t)count;
	batch->columns = packed->column_list;
	batch->metrics = packed->metric_list;
	batch->n_columns = batch->n_metrics = 0;
	if (count == 0)
		return 0;

	/* All memory is reserved at once, because the columns point into it. */
	size_t present = records->metric_count;
	for (int tag = 0; tag < COLUMN_COUNT; tag++)
		present += records->columns[tag] != NULL;
	buffer_clear(&packed->data);
	if (!buffer_reserve(&packed->data, present * count * sizeof(uint64_t)))
		return -ENOMEM;

	Kprof__Column *column = packed->columns;
	for (uint32_t tag = 0; tag < COLUMN_COUNT; tag++) {
		if (!records->columns[tag])
			continue;
		pack_column(records->columns[tag], count, tag, &packed->data, column);
		if (column->width || column->origin != VALUE_UNKNOWN)
			batch->columns[batch->n_columns++] = column++;
	}
	for (size_t i = 0; i < records->metric_count; i++) {
		pack_column(records->metrics[i].values, count, 0, &packed->data, column);
		kprof__metric_column__init(&packed->metrics[i]);
		packed->metrics[i].name = records->metrics[i].name;
		packed->metrics[i].values = column++;
		batch->metrics[batch->n_metrics++] = &packed->metrics[i];
	}
	return 0;
}

void packing_release(struct packed_columns *packed)
{
	buffer_release(&packed->data);
}

static bool is_well_formed(const Kprof__Column *column, size_t count)
{
	uint32_t width = column->width;
	return width <= 8 && (width & (width - 1)) == 0 && column->data.len == count * width;
}

static VECTORIZED void read_column(const Kprof__Column *column, size_t first, size_t count,
				   uint64_t *out)
{
	const uint8_t *data = column->data.data;
	if (column->width == 0)
		widen(data, count, column->origin, 0, out);
	else if (column->width == 1)
		widen(data + first, count, column->origin, 1, out);
	else if (column->width == 2)
		widen(data + 2 * first, count, column->origin, 2, out);
	else if (column->width == 4)
		widen(data + 4 * first, count, column->origin, 4, out);
	else
		widen(data + 8 * first, count, column->origin, 8, out);
}

void packing_read(const Kprof__Column *column, size_t first, size_t count, uint64_t *out)
{
	read_column(column, first, count, out);
}

const Kprof__Column *packing_find(const Kprof__Batch *batch, enum column column)
{
	for (size_t i = 0; i < batch->n_columns; i++)
		if (batch->columns[i]->tag == column)
			return batch->columns[i];
	return NULL;
}

static int unpack_column(const Kprof__Column *column, size_t count, uint64_t *out)
{
	if (!is_well_formed(column, count))
		return -EBADMSG;
	read_column(column, 0, count, out);
	return 0;
}

static int unpack_tagged(const Kprof__Column *column, unsigned wanted, unsigned *seen,
			 struct records *records)
{
	if (column->tag >= COLUMN_COUNT)
		return 0;
	if (*seen & COLUMN_BIT(column->tag))
		return -EBADMSG;
	*seen |= COLUMN_BIT(column->tag);
	if (!(wanted & COLUMN_BIT(column->tag)))
		return is_well_formed(column, records->capacity) ? 0 : -EBADMSG;
	/* Shapes are numbered anew when batches are joined, so equal numbers would mean nothing. */
	if (column->width == 0 && column->tag != COLUMN_SHAPE)
		records->uniform_columns |= COLUMN_BIT(column->tag);
	uint64_t *values = records_column(records, column->tag);
	return values ? unpack_column(column, records->capacity, values) : -ENOMEM;
}

static int unpack_metric(const Kprof__MetricColumn *metric, struct records *records)
{
	if (strlen(metric->name) > LIMIT_TEXT_BYTES)
		return -E2BIG;
	size_t before = records->metric_count;
	uint64_t *values;
	int rc = records_metric(records, metric->name, &values);
	if (rc < 0)
		return rc;
	if (records->metric_count == before)
		return -EBADMSG;
	return unpack_column(metric->values, records->capacity, values);
}

int packing_unpack_some(const Kprof__Batch *batch, unsigned wanted, struct records *records)
{
	*records = (struct records){.capacity = batch->count};
	if (batch->count > LIMIT_BATCH_RECORDS)
		return -E2BIG;

	int rc = 0;
	unsigned seen = 0;
	for (size_t i = 0; rc == 0 && i < batch->n_columns; i++)
		rc = unpack_tagged(batch->columns[i], wanted, &seen, records);
	for (size_t i = 0; rc == 0 && i < batch->n_metrics; i++)
		rc = unpack_metric(batch->metrics[i], records);
	if (rc == 0)
		records->count = batch->count;
	return rc;
}

int packing_unpack(const Kprof__Batch *batch, struct records *records)
{
	return packing_unpack_some(batch, ~0U, records);
}
