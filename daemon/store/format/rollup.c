/*
 * Adds records to rollups, and encodes and decodes them. Numbers are varints, except for doubles:
 *
 *     the extent, count, total, minimum, maximum, self time, bytes, and the count of metrics
 *     the sum of squared deviations
 *     the histogram
 *     each metric's count, sum and name
 *     the tail: any number of fields, each a tag, a length and that many bytes
 *     a checksum of 4 bytes
 *
 * A rollup of version 1 is one with an empty tail.
 */
#include "daemon/store/format/rollup.h"

#include <errno.h>
#include <math.h>

#include "proto/util/hash.h"

static void add_if_known(uint64_t value, uint64_t *count, uint64_t *sum)
{
	if (value == VALUE_UNKNOWN)
		return;
	++*count;
	*sum = stats_sum(*sum, value);
}

int rollup_add_extras(struct rollup *rollup, const struct records *records, size_t row)
{
	struct stats *stats = &rollup->stats;
	add_if_known(records_value(records, COLUMN_SELF, row), &stats->self_count, &stats->self_ns);
	add_if_known(records_value(records, COLUMN_BYTES, row), &stats->bytes_count, &stats->bytes);

	int rc = 0;
	for (size_t i = 0; rc == 0 && i < records->metric_count; i++) {
		double value;
		memcpy(&value, &records->metrics[i].values[row], sizeof(value));
		if (isfinite(value))
			rc = stats_add_metric(stats, records->metrics[i].name, 1, value);
		/* It was asked for and could not be measured, so it has a column but no value. */
		else if (records->metrics[i].values[row] != VALUE_UNKNOWN)
			rc = stats_add_metric(stats, records->metrics[i].name, 0, 0);
	}
	return rc;
}

int rollup_merge(struct rollup *into, const struct rollup *from)
{
	extent_merge(&into->extent, from->extent);
	return stats_merge(&into->stats, &from->stats);
}

void rollup_release(struct rollup *rollup)
{
	stats_release(&rollup->stats);
	*rollup = ROLLUP_EMPTY;
}

/*
 * The first and last bucket follow from min and max. A zero is followed by the number of further
 * zeros.
 */
static void encode_histogram(const struct stats *stats, struct buffer *out)
{
	const struct histogram *histogram = &stats->histogram;
	unsigned last = histogram_bucket(stats->max_ns) - histogram->first;
	for (unsigned i = histogram_bucket(stats->min_ns) - histogram->first; i <= last; i++) {
		buffer_append_varint(out, histogram->counts[i]);
		if (histogram->counts[i])
			continue;
		unsigned first_zero = i;
		while (i < last && histogram->counts[i + 1] == 0)
			i++;
		buffer_append_varint(out, i - first_zero);
	}
}

static uint32_t checksum_of(const uint8_t *data, size_t bytes)
{
	return (uint32_t)XXH3_64bits(data, bytes);
}

int rollup_seal(struct buffer *out)
{
	uint32_t checksum = checksum_of(out->data, out->length);
	buffer_append(out, &checksum, sizeof(checksum));
	return out->failed ? -ENOMEM : 0;
}

int rollup_unseal(struct cursor *in)
{
	uint32_t checksum;
	if (in->remaining < sizeof(checksum))
		return -EBADMSG;
	in->remaining -= sizeof(checksum);
	memcpy(&checksum, in->data + in->remaining, sizeof(checksum));
	return checksum == checksum_of(in->data, in->remaining) ? 0 : -EBADMSG;
}

int rollup_read_tail(struct cursor *in)
{
	while (in->remaining && !in->failed) {
		cursor_varint(in);
		cursor_take(in, cursor_varint(in));
	}
	return in->failed ? -EBADMSG : 0;
}

int rollup_encode(const struct rollup *rollup, uint64_t period_ns, struct buffer *out)
{
	const struct stats *stats = &rollup->stats;
	const struct extent *extent = &rollup->extent;
	const uint64_t numbers[] = {
		extent->first_ns - period_ns,
		extent->last_ns - extent->first_ns,
		extent->end_ns - extent->last_ns,
		stats->count,
		stats->total_ns,
		stats->min_ns,
		stats->max_ns - stats->min_ns,
		stats->self_count,
		stats->self_ns,
		stats->bytes_count,
		stats->bytes,
		stats->metric_count,
	};
	buffer_clear(out);
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		buffer_append_varint(out, numbers[i]);
	buffer_append(out, &stats->m2, sizeof(stats->m2));
	encode_histogram(stats, out);
	for (size_t i = 0; i < stats->metric_count; i++) {
		const struct metric_sum *metric = &stats->metrics[i];
		buffer_append_varint(out, metric->count);
		buffer_append(out, &metric->sum, sizeof(metric->sum));
		buffer_append(out, metric->name, strlen(metric->name) + 1);
	}
	return rollup_seal(out);
}

static double take_double(struct cursor *in)
{
	double value = 0;
	const uint8_t *bytes = cursor_take(in, sizeof(value));
	if (bytes)
		memcpy(&value, bytes, sizeof(value));
	return value;
}

static int decode_histogram(struct cursor *in, struct stats *stats)
{
	unsigned first = histogram_bucket(stats->min_ns);
	unsigned length = histogram_bucket(stats->max_ns) - first + 1;
	uint64_t *counts = calloc(length, sizeof(*counts));
	if (!counts)
		return -ENOMEM;
	stats->histogram = (struct histogram){counts, (uint16_t)first, (uint16_t)length};

	uint64_t total = 0;
	for (unsigned i = 0; i < length; i++) {
		counts[i] = cursor_varint(in);
		total = stats_sum(total, counts[i]);
		if (counts[i] == 0)
			i += (uint16_t)cursor_varint(in);
	}
	return total == stats->count ? 0 : -EBADMSG;
}

static int decode_metric(struct cursor *in, struct stats *stats)
{
	uint64_t count = cursor_varint(in);
	double sum = take_double(in);
	const uint8_t *name = cursor_take(in, strnlen((const char *)in->data, in->remaining) + 1);
	return name ? stats_add_metric(stats, (const char *)name, count, sum) : -EBADMSG;
}

int rollup_decode(struct cursor in, uint64_t period_ns, struct rollup *rollup)
{
	*rollup = ROLLUP_EMPTY;
	if (rollup_unseal(&in) < 0)
		return -EBADMSG;

	struct stats *stats = &rollup->stats;
	rollup->extent.first_ns = period_ns + cursor_varint(&in);
	rollup->extent.last_ns = rollup->extent.first_ns + cursor_varint(&in);
	rollup->extent.end_ns = rollup->extent.last_ns + cursor_varint(&in);
	stats->count = cursor_varint(&in);
	stats->total_ns = cursor_varint(&in);
	stats->min_ns = cursor_varint(&in);
	stats->max_ns = stats->min_ns + cursor_varint(&in);
	stats->self_count = cursor_varint(&in);
	stats->self_ns = cursor_varint(&in);
	stats->bytes_count = cursor_varint(&in);
	stats->bytes = cursor_varint(&in);
	uint64_t metric_count = cursor_varint(&in);
	stats->m2 = take_double(&in);
	const struct extent *extent = &rollup->extent;
	if (stats->count == 0 || stats->count > INT64_MAX || stats->max_ns < stats->min_ns ||
	    extent->first_ns < period_ns || extent->last_ns < extent->first_ns ||
	    extent->end_ns < extent->last_ns)
		return -EBADMSG;
	stats->mean_ns = (double)stats->total_ns / (double)stats->count;

	int rc = decode_histogram(&in, stats);
	for (uint64_t i = 0; rc == 0 && i < metric_count; i++)
		rc = decode_metric(&in, stats);
	return rc < 0 ? rc : rollup_read_tail(&in);
}
