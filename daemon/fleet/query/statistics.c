#include "daemon/fleet/query/statistics.h"

#include <errno.h>
#include <math.h>

/* clang-format off */
const char statistics_columns[] =
	"min(first_ns), max(last_ns), max(end_ns), sum(records), min(min_ns), max(max_ns), "
	SQL_SUM("total_ns") ", sum(self_records), " SQL_SUM("self_ns") ", sum(bytes_records), "
	SQL_SUM("bytes") ", sum(m2), sum(toFloat64(total_ns)),"
	" sum(toFloat64(total_ns) * total_ns / records), sumMap(buckets, bucket_counts),"
	" groupUniqArrayArray(metric_names), sumMap(metric_ids, metric_counts),"
	" sumMap(metric_ids, metric_sums)";
/* clang-format on */

/* M2 is that within each rollup, plus that of the rollups' means. sumKahan would be closer, but
 * the shards of ClickHouse 18.16 cannot pass its state on. */
static void take_spread(struct cursor *rows, struct stats *stats)
{
	double within = row_take_real(rows);
	double total_ns = row_take_real(rows);
	double squares = row_take_real(rows);
	stats->mean_ns = stats->count ? total_ns / (double)stats->count : 0;
	stats->m2 = within + fmax(0, squares - total_ns * stats->mean_ns);
}

struct merged statistics_take(struct cursor *rows)
{
	struct merged merged = {0};
	struct stats *stats = &merged.plain.stats;
	merged.plain.extent.first_ns = row_take_number(rows);
	merged.plain.extent.last_ns = row_take_number(rows);
	merged.plain.extent.end_ns = row_take_number(rows);
	stats->count = row_take_number(rows);
	stats->min_ns = row_take_number(rows);
	stats->max_ns = row_take_number(rows);
	stats->total_ns = row_take_sum(rows);
	stats->self_count = row_take_number(rows);
	stats->self_ns = row_take_sum(rows);
	stats->bytes_count = row_take_number(rows);
	stats->bytes = row_take_sum(rows);
	take_spread(rows, stats);
	merged.buckets = row_take_array(rows, sizeof(uint16_t));
	merged.bucket_counts = row_take_array(rows, sizeof(uint64_t));
	merged.metric_names = row_take_arrays(rows, 1);
	for (size_t i = 0; i < 2; i++)
		merged.metric_counts[i] = row_take_array(rows, sizeof(uint64_t));
	for (size_t i = 0; i < 2; i++)
		merged.metric_sums[i] = row_take_array(rows, sizeof(uint64_t));
	return merged;
}

static int add_histogram(struct merged *merged, struct stats *stats)
{
	uint64_t counted = 0;
	int rc = 0;
	while (rc == 0 && rows_remain(&merged->buckets)) {
		unsigned bucket = row_take_byte(&merged->buckets);
		bucket |= row_take_byte(&merged->buckets) << 8;
		uint64_t count = row_take_number(&merged->bucket_counts);
		counted += count;
		rc = bucket < HISTOGRAM_BUCKETS ? histogram_add(&stats->histogram, bucket, count)
						: -EBADMSG;
	}
	return rc == 0 && counted != stats->count ? -EBADMSG : rc;
}

/* Where the value of an id is. sumMap leaves out a sum of zero, and an empty cursor gives that. */
static struct cursor find_value(const struct cursor map[2], uint64_t id)
{
	struct cursor ids = map[0], values = map[1];
	while (rows_remain(&ids) && row_take_number(&ids) != id)
		row_take_number(&values);
	return values;
}

static int add_metrics(struct merged *merged, struct stats *stats)
{
	int rc = 0;
	while (rc == 0 && rows_remain(&merged->metric_names)) {
		char *name = row_take_text(&merged->metric_names);
		if (!name)
			return -ENOMEM;
		uint64_t id = XXH3_64bits(name, strlen(name));
		struct cursor count = find_value(merged->metric_counts, id);
		struct cursor sum = find_value(merged->metric_sums, id);
		rc = stats_add_metric(stats, name, row_take_number(&count), row_take_real(&sum));
		free(name);
	}
	return rc;
}

int statistics_to_rollup(struct merged merged, struct rollup *rollup)
{
	*rollup = merged.plain;
	int rc = add_histogram(&merged, &rollup->stats);
	return rc == 0 ? add_metrics(&merged, &rollup->stats) : rc;
}
