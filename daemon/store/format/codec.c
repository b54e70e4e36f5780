/*
 * Encodes and decodes blocks. Numbers are varints, and planes.c describes "packed".
 *
 *     header     its length, then packed: the counts of records, names and shapes, a mask with a
 *                bit for each column's tag, the count of metrics, and the three dictionaries
 *     columns    those in the mask, in the sequence of proto/model/columns.h
 *     metrics    one column each
 *     checksum   of all that comes before
 *
 * A column is its first value and then the byte planes of the others, so its end can be found
 * without knowing what it means. Tags are only ever appended, so the columns of a later release
 * follow the known ones, and the decoder passes over them.
 */
#include "daemon/store/format/codec.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/store/format/predict.h"
#include "proto/util/hash.h"

#define SHAPE_FIELDS (sizeof(struct shape) / sizeof(uint32_t))
#define MAX_HEADER_BYTES (2U << 20)
#define NEEDED_COLUMNS (1U << COLUMN_SHAPE | 1U << COLUMN_START | 1U << COLUMN_DURATION)
/* A stray byte is stored as four characters. */
#define MAX_METRIC_NAME_BYTES (4 * LIMIT_TEXT_BYTES)

void codec_release(struct codec *codec)
{
	planes_release(&codec->planes);
	buffer_release(&codec->header);
	buffer_release(&codec->values);
}

static uint64_t *scratch_values(struct codec *codec, size_t count)
{
	buffer_clear(&codec->values);
	return (uint64_t *)buffer_reserve(&codec->values, count * sizeof(uint64_t));
}

/* Field by field, since like numbers compress better side by side. Unknown wraps to 0. */
static void encode_shapes(const struct block *block, struct buffer *out)
{
	const struct block_shape *shapes = block->shapes;
	size_t count = block->shape_count;
	uint8_t *end = buffer_reserve(out, count * (1 + SHAPE_FIELDS) * VARINT_MAX_BYTES);
	if (!end)
		return;
	for (size_t i = 0; i < count; i++)
		end = varint_put(end, shapes[i].name);
	for (size_t field = 0; field < SHAPE_FIELDS; field++) {
		for (size_t i = 0; i < count; i++) {
			uint32_t value;
			memcpy(&value, (const char *)&shapes[i].shape + field * sizeof(value),
			       sizeof(value));
			end = varint_put(end, (uint32_t)(value + 1));
		}
	}
	out->length = (size_t)(end - out->data);
}

static void encode_header(const struct block *block, struct buffer *out)
{
	const struct records *records = &block->records;
	unsigned columns = 0;
	for (int column = 0; column < COLUMN_COUNT; column++)
		columns |= (unsigned)(records->columns[column] != NULL) << column;
	buffer_append_varint(out, records->count);
	buffer_append_varint(out, block->name_count);
	buffer_append_varint(out, block->shape_count);
	buffer_append_varint(out, columns);
	buffer_append_varint(out, records->metric_count);

	for (size_t i = 0; i < block->name_count; i++)
		buffer_append_varint(out, (uint64_t)block->names[i].id);
	for (size_t i = 0; i < block->name_count; i++)
		buffer_append_varint(out, block->names[i].kind);
	encode_shapes(block, out);
	for (size_t i = 0; i < records->metric_count; i++) {
		size_t length = strlen(records->metrics[i].name);
		buffer_append_varint(out, length);
		buffer_append(out, records->metrics[i].name, length);
	}
}

/* The first value stands apart: it has nothing to be guessed from, and would fill every plane. */
static void encode_values(struct codec *codec, const uint64_t *values, size_t count,
			  struct buffer *out)
{
	buffer_append_varint(out, values[0]);
	if (count > 1)
		planes_encode(&codec->planes, values + 1, count - 1, out);
}

/* `scratch` has room for a value per record and per shape. */
static void encode_column(struct codec *codec, struct block block, enum column column,
			  uint64_t *scratch, struct buffer *out)
{
	uint64_t *memory = scratch + block.records.count;
	/* Equal values give the same bytes, however many they are. */
	if (record_columns[column].guess == GUESS_ZERO &&
	    records_known_equal(&block.records, column))
		block.records.count = MIN(block.records.count, 2);
	encode_values(codec, predict_subtract(&block, column, memory, scratch), block.records.count,
		      out);
}

int codec_encode(struct codec *codec, const struct block *block, struct buffer *out)
{
	const struct records *records = &block->records;
	buffer_clear(&codec->header);
	encode_header(block, &codec->header);
	uint64_t *residuals = scratch_values(codec, records->count + block->shape_count);
	if (!residuals || codec->header.failed)
		return -ENOMEM;

	buffer_clear(out);
	buffer_append_varint(out, codec->header.length);
	planes_encode_bytes(&codec->planes, codec->header.data, codec->header.length, out);
	for (int i = 0; i < COLUMN_COUNT; i++)
		if (records->columns[column_order[i]])
			encode_column(codec, *block, column_order[i], residuals, out);
	for (size_t i = 0; i < records->metric_count; i++)
		encode_values(codec, records->metrics[i].values, records->count, out);

	uint64_t checksum = XXH3_64bits(out->data, out->length);
	buffer_append(out, &checksum, CODEC_CHECKSUM_BYTES);
	return out->failed ? -ENOMEM : 0;
}

/* `numbers` has room for a value per name. */
static int decode_names(struct cursor *in, uint64_t *numbers, struct block *block)
{
	cursor_varints(in, block->name_count, numbers);
	for (size_t i = 0; i < block->name_count; i++)
		block->names[i].id = (int64_t)numbers[i];
	cursor_varints(in, block->name_count, numbers);
	for (size_t i = 0; i < block->name_count; i++) {
		if (!kind_is_known(numbers[i]))
			return -EBADMSG;
		block->names[i].kind = (Kprof__Kind)numbers[i];
	}
	return 0;
}

/* `numbers` has room for a value per shape. */
static int decode_shape_names(struct cursor *in, uint64_t *numbers, struct block *block)
{
	cursor_varints(in, block->shape_count, numbers);
	for (size_t i = 0; i < block->shape_count; i++) {
		if (numbers[i] >= block->name_count)
			return -EBADMSG;
		block->shapes[i].name = (uint32_t)numbers[i];
	}
	return 0;
}

/* `numbers` has all shapes' first fields, then their second ones, and so on. */
static void set_shape_fields(const uint64_t *numbers, struct block *block)
{
	struct block_shape *shapes = block->shapes;
	for (size_t i = 0, count = block->shape_count; i < count; i++) {
#pragma GCC unroll 16
		for (size_t field = 0; field < SHAPE_FIELDS; field++) {
			uint32_t value = (uint32_t)numbers[field * count + i] - 1;
			memcpy((char *)&shapes[i].shape + field * sizeof(value), &value,
			       sizeof(value));
		}
	}
}

static int decode_metric_name(struct cursor *in, struct records *records)
{
	size_t length = cursor_varint(in);
	const uint8_t *bytes = cursor_take(in, length);
	if (!bytes || length > MAX_METRIC_NAME_BYTES)
		return -EBADMSG;
	char name[MAX_METRIC_NAME_BYTES + 1];
	memcpy(name, bytes, length);
	name[length] = '\0';
	uint64_t *values;
	return records_metric(records, name, &values);
}

static bool count_valid(uint64_t count)
{
	return count >= 1 && count <= BLOCK_MAX_RECORDS;
}

/* What a stored block holds, and which of its parts are to be decoded. */
struct contents {
	uint64_t columns;
	uint64_t metric_count;
	unsigned wanted;
};

static unsigned with_inputs(unsigned wanted, uint64_t stored_columns)
{
	for (int i = COLUMN_COUNT; i-- > 0;)
		if (wanted & stored_columns & COLUMN_BIT(column_order[i]))
			wanted |= predict_inputs(column_order[i]);
	return wanted;
}

static int decode_dictionaries(struct codec *codec, struct cursor *in,
			       const struct contents *contents, struct block *block)
{
	uint64_t *numbers =
		scratch_values(codec, MAX(block->name_count, SHAPE_FIELDS * block->shape_count));
	block->names = calloc(block->name_count, sizeof(*block->names));
	block->shapes = calloc(block->shape_count, sizeof(*block->shapes));
	if (!numbers || !block->names || !block->shapes)
		return -ENOMEM;
	if (decode_names(in, numbers, block) < 0 || decode_shape_names(in, numbers, block) < 0)
		return -EBADMSG;

	bool wants_fields = contents->wanted & CODEC_SHAPE_FIELDS;
	uint64_t metric_count = contents->wanted & CODEC_METRICS ? contents->metric_count : 0;
	if (wants_fields || metric_count)
		cursor_varints(in, SHAPE_FIELDS * block->shape_count, numbers);
	if (wants_fields)
		set_shape_fields(numbers, block);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < metric_count; i++)
		rc = decode_metric_name(in, &block->records);
	return rc == 0 && (in->failed || block->records.metric_count != metric_count) ? -EBADMSG
										      : rc;
}

/* Leaves the block with its dictionaries, and with the wanted columns still to be filled. */
static int decode_header(struct codec *codec, struct cursor in, struct contents *contents,
			 struct block *block)
{
	block->records.capacity = cursor_varint(&in);
	block->name_count = cursor_varint(&in);
	block->shape_count = cursor_varint(&in);
	contents->columns = cursor_varint(&in);
	contents->metric_count = cursor_varint(&in);
	if (!count_valid(block->records.capacity) || !count_valid(block->name_count) ||
	    !count_valid(block->shape_count) ||
	    (contents->columns & NEEDED_COLUMNS) != NEEDED_COLUMNS ||
	    contents->metric_count > LIMIT_BATCH_METRICS)
		return -EBADMSG;

	contents->wanted = with_inputs(~codec->unwanted_columns, contents->columns);
	block->skipped_columns = (unsigned)__builtin_popcountll(contents->columns >> COLUMN_COUNT);
	int rc = decode_dictionaries(codec, &in, contents, block);
	for (int column = 0; rc == 0 && column < COLUMN_COUNT; column++)
		if (contents->columns & contents->wanted & COLUMN_BIT(column) &&
		    !records_column(&block->records, column))
			rc = -ENOMEM;
	block->records.count = block->records.capacity;
	return rc;
}

static int decode_values(struct codec *codec, struct cursor *in, size_t count, uint64_t *values)
{
	values[0] = cursor_varint(in);
	return count > 1 ? planes_decode(&codec->planes, in, count - 1, values + 1) : 0;
}

static int skip_values(struct cursor *in, size_t count)
{
	cursor_varint(in);
	return count > 1 ? planes_skip(in, count - 1) : 0;
}

static bool column_valid(const struct block *block, enum column column)
{
	if (column == COLUMN_SHAPE)
		return records_all_below(&block->records, column, block->shape_count, false);
	if (column == COLUMN_DURATION && !block->records.columns[COLUMN_START])
		return records_all_below(&block->records, column, LIMIT_TIME_NS + 1, false);
	return column != COLUMN_START || records_all_times_valid(&block->records);
}

static int decode_columns(struct codec *codec, struct cursor *in, const struct contents *contents,
			  struct block *block)
{
	struct records *records = &block->records;
	uint64_t *memory = scratch_values(codec, block->shape_count);
	if (!memory)
		return -ENOMEM;
	for (int i = 0; i < COLUMN_COUNT; i++) {
		enum column column = column_order[i];
		if (!records->columns[column]) {
			if (contents->columns & COLUMN_BIT(column) &&
			    skip_values(in, records->count) < 0)
				return -EBADMSG;
			continue;
		}
		int rc = decode_values(codec, in, records->count, records->columns[column]);
		if (rc < 0)
			return rc;
		predict_restore(block, column, memory);
		if (!column_valid(block, column))
			return -EBADMSG;
	}
	int rc = 0;
	for (unsigned i = 0; rc == 0 && i < block->skipped_columns; i++)
		rc = skip_values(in, records->count);
	for (size_t i = 0; rc == 0 && i < records->metric_count; i++)
		rc = decode_values(codec, in, records->count, records->metrics[i].values);
	for (size_t i = records->metric_count; rc == 0 && i < contents->metric_count; i++)
		rc = skip_values(in, records->count);
	return rc == 0 && (in->failed || in->remaining) ? -EBADMSG : rc;
}

int codec_decode(struct codec *codec, struct cursor in, struct block *block)
{
	*block = (struct block){0};
	if (in.remaining < CODEC_CHECKSUM_BYTES)
		return -EBADMSG;
	in.remaining -= CODEC_CHECKSUM_BYTES;
	uint64_t checksum = XXH3_64bits(in.data, in.remaining);
	if (memcmp(&checksum, in.data + in.remaining, CODEC_CHECKSUM_BYTES) != 0)
		return -EBADMSG;

	struct cursor header = {.remaining = cursor_varint(&in)};
	if (header.remaining > MAX_HEADER_BYTES)
		return -EBADMSG;
	int rc = planes_decode_bytes(&codec->planes, &in, header.remaining, &header.data);
	struct contents contents;
	if (rc == 0)
		rc = decode_header(codec, header, &contents, block);
	return rc == 0 ? decode_columns(codec, &in, &contents, block) : rc;
}
