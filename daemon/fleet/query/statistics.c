/* Has ClickHouse merge rollups, and rebuilds one rollup from its sums. */
#include "daemon/fleet/query/statistics.h"

#include <errno.h>
#include <math.h>

int statistics_check(struct answer *answer)
{
	const Kprof__QueryRequest *request = answer->request->query;
	bool is_good = request->n_metrics <= STATS_MAX_METRICS;
	for (size_t i = 0; is_good && i < request->n_metrics; i++)
		for (size_t j = 0; j < i; j++)
			is_good &= strcmp(request->metrics[i], request->metrics[j]) != 0;
	return is_good ? 0
		       : failure_set(&answer->failure, -EINVAL,
				     "a query may name %d metrics at most, and each only once",
				     STATS_MAX_METRICS);
}

static uint64_t metric_id(const char *name)
{
	return XXH3_64bits(name, strlen(name));
}

/* This is several times as fast as sumMap. A row that lacks a metric has index 0, which gives 0. */
static void select_of_metrics(struct select *select, const char *column,
			      const Kprof__QueryRequest *request)
{
	select_value(select, column, SQL_NUMBERS, "[");
	for (size_t i = 0; i < request->n_metrics; i++)
		sql_add(&select->sql, "%ssum(%s[indexOf(metric_ids, %lu)])", i ? ", " : "", column,
			metric_id(request->metrics[i]));
	sql_add(&select->sql, "]");
}

static void select_beside_durations(struct select *select)
{
	select_value(select, "self_records", SQL_NUMBER, "sum(self_records)");
	select_value(select, "bytes_records", SQL_NUMBER, "sum(bytes_records)");
	select_sum(select, "self_ns", "self_ns");
	select_sum(select, "bytes", "bytes");
	select_value(select, "metric_names", SQL_TEXTS, "groupUniqArrayArray(metric_names)");
	select_value(select, "metric_counts", SQL_MAP_64, "sumMap(metric_ids, metric_counts)");
	select_value(select, "metric_sums", SQL_MAP_64, "sumMap(metric_ids, metric_sums)");
}

static bool needs_extremes(const Kprof__QueryRequest *request)
{
	return !request->no_extremes || request->interval_ns;
}

/* The coverage tells the time of the records, and intervals take the parts that run on. */
static bool needs_extent(const Kprof__QueryRequest *request)
{
	return needs_extremes(request) || !request->no_coverage;
}

void statistics_select(struct select *select, const Kprof__QueryRequest *request)
{
	select_value(select, "records", SQL_NUMBER, "sum(records)");
	if (needs_extent(request)) {
		select_value(select, "first_ns", SQL_NUMBER, "min(first_ns)");
		select_value(select, "end_ns", SQL_NUMBER, "max(end_ns)");
		select_value(select, "max_ns", SQL_NUMBER, "max(max_ns)");
	}
	if (needs_extremes(request)) {
		select_value(select, "last_ns", SQL_NUMBER, "max(last_ns)");
		select_value(select, "min_ns", SQL_NUMBER, "min(min_ns)");
	}
	select_sum(select, "total_ns", "total_ns");
	select_value(select, "m2", SQL_REAL, "sum(m2)");
	select_value(select, "squares", SQL_REAL, "sum(toFloat64(total_ns) * total_ns / records)");
	if (!request->no_histograms)
		select_value(select, "histogram", SQL_MAP_16, "sumMap(buckets, bucket_counts)");
	if (!request->only_durations) {
		select_beside_durations(select);
	} else if (request->n_metrics) {
		select_of_metrics(select, "metric_counts", request);
		select_of_metrics(select, "metric_sums", request);
	}
}

/* M2 is that within each rollup, plus that of the rollups' means. sumKahan would be closer, but
 * the shards of ClickHouse 18.16 cannot pass its state on. */
static void take_spread(struct result *row, struct stats *stats)
{
	double within = result_real(row, "m2");
	struct cursor sums = result_value(row, "total_ns", SQL_PAIR);
	row_take_number(&sums);
	double total_ns = row_take_real(&sums);
	double squares = result_real(row, "squares");
	stats->mean_ns = stats->count ? total_ns / (double)stats->count : 0;
	stats->m2 = within + fmax(0, squares - total_ns * stats->mean_ns);
}

static void take_beside_durations(struct result *row, struct merged *merged)
{
	struct stats *stats = &merged->plain.stats;
	stats->self_count = result_number(row, "self_records");
	stats->self_ns = result_sum(row, "self_ns");
	stats->bytes_count = result_number(row, "bytes_records");
	stats->bytes = result_sum(row, "bytes");
	merged->metric_names = result_items(row, "metric_names", SQL_TEXTS);
	struct cursor counts = result_value(row, "metric_counts", SQL_MAP_64);
	struct cursor sums = result_value(row, "metric_sums", SQL_MAP_64);
	for (size_t i = 0; i < 2; i++) {
		merged->metric_counts[i] = row_take_array(&counts, sizeof(uint64_t));
		merged->metric_sums[i] = row_take_array(&sums, sizeof(uint64_t));
	}
}

struct merged statistics_take(struct result *row, const Kprof__QueryRequest *request)
{
	struct merged merged = {.request = request};
	struct stats *stats = &merged.plain.stats;
	stats->count = result_number(row, "records");
	stats->total_ns = result_sum(row, "total_ns");
	if (stats->count)
		stats->min_ns = stats->max_ns = stats_average_ns(stats);
	struct extent *extent = &merged.plain.extent;
	if (needs_extent(request)) {
		extent->first_ns = extent->last_ns = result_number(row, "first_ns");
		extent->end_ns = result_number(row, "end_ns");
		stats->max_ns = result_number(row, "max_ns");
	}
	if (needs_extremes(request)) {
		extent->last_ns = result_number(row, "last_ns");
		stats->min_ns = result_number(row, "min_ns");
	}
	take_spread(row, stats);
	if (!request->no_histograms) {
		struct cursor histogram = result_value(row, "histogram", SQL_MAP_16);
		merged.buckets = row_take_array(&histogram, sizeof(uint16_t));
		merged.bucket_counts = row_take_array(&histogram, sizeof(uint64_t));
	}
	if (!request->only_durations) {
		take_beside_durations(row, &merged);
	} else if (request->n_metrics) {
		merged.metric_counts[1] = result_items(row, "metric_counts", SQL_NUMBERS);
		merged.metric_sums[1] = result_items(row, "metric_sums", SQL_NUMBERS);
	}
	return merged;
}

static int add_histogram(struct merged *merged, struct stats *stats)
{
	if (merged->request->no_histograms && stats->count)
		return histogram_add(&stats->histogram, histogram_bucket(stats_average_ns(stats)),
				     stats->count);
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
		uint64_t id = metric_id(name);
		struct cursor count = find_value(merged->metric_counts, id);
		struct cursor sum = find_value(merged->metric_sums, id);
		rc = stats_add_metric(stats, name, row_take_number(&count), row_take_real(&sum));
		free(name);
	}
	return rc;
}

void statistics_list_metrics(struct merged *merged, struct packed_metric *metrics)
{
	for (size_t i = 0; i < merged->request->n_metrics; i++) {
		uint64_t count = row_take_number(&merged->metric_counts[1]);
		double sum = row_take_real(&merged->metric_sums[1]);
		metrics[i] = (struct packed_metric){count, count ? sum : 0};
	}
}

static int add_metrics_of_request(struct merged *merged, struct stats *stats)
{
	struct packed_metric metrics[STATS_MAX_METRICS];
	statistics_list_metrics(merged, metrics);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < merged->request->n_metrics; i++)
		if (metrics[i].count)
			rc = stats_add_metric(stats, merged->request->metrics[i], metrics[i].count,
					      metrics[i].sum);
	return rc;
}

int statistics_to_rollup(struct merged merged, struct rollup *rollup)
{
	*rollup = merged.plain;
	int rc = add_histogram(&merged, &rollup->stats);
	if (rc < 0)
		return rc;
	return merged.request->only_durations ? add_metrics_of_request(&merged, &rollup->stats)
					      : add_metrics(&merged, &rollup->stats);
}
